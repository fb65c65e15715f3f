// What libimpel_listener.so offers: an HTTP server whose every wait and buffer is bounded. It is a
// module because cpp-httplib brings libraries that would slow the start of every other command.
#pragma once
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

namespace impel::http {

inline constexpr int kListenerVersion = 1;
inline constexpr const char* kListenerSymbol = "impel_listener_module";

struct Limits {
  int64_t connections = 0;
  int64_t body_bytes = 0;  ///< Once it is unpacked.
  double seconds = 0;  ///< For a whole request to arrive, and for each piece of an answer to leave.
};

/// It lasts until the whole answer is sent.
class Request {
 public:
  enum class Reading : uint8_t { Whole, TooLarge, TooSlow, Broken };

  virtual ~Request() = default;

  [[nodiscard]] virtual const std::string& method() const = 0;
  [[nodiscard]] virtual const std::string& path() const = 0;
  /// Empty if it is absent.
  [[nodiscard]] virtual std::string header(const char* name) const = 0;
  /// At most once. A connection whose body was not read whole is closed after the answer.
  virtual Reading read_body(std::string& body) = 0;
  /// Whether the client has closed its end.
  [[nodiscard]] virtual bool has_left() const = 0;
};

struct Response {
  int status = 200;
  std::string body;
  std::string type = "application/json";
  std::map<std::string, std::string> headers;
  /// If set, it gives the body piece by piece, and at the end an empty one. It must not throw.
  std::function<std::string()> next_piece;
};

/// Called on each connection's own thread. It must not throw.
using Handler = std::function<Response(Request&)>;

class Listener {
 public:
  virtual ~Listener() = default;

  [[nodiscard]] virtual int port() const = 0;
  /// Once `stop` is set it takes no more requests, and returns when those under way are answered.
  virtual void run(const Handler& handler, const std::atomic<bool>& stop) = 0;
};

struct ListenerModule {
  int version;
  /// Port 0 is any that is free. Null, with `errno` set if there is a reason, if it cannot.
  std::unique_ptr<Listener> (*open)(const std::string& host, int port, const Limits& limits);
};

}  // namespace impel::http
