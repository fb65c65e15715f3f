// A server of the real program on loopback, and a client that says just what it is told to.
#pragma once
#include <nlohmann/json.hpp>

#include "cli/program.h"

namespace impel::test {

using Json = nlohmann::json;

struct Answer {
  int status = 0;  ///< 0 if there was no answer.
  std::string head;
  std::string body;  ///< With its chunks joined.

  [[nodiscard]] Json json() const { return Json::parse(body); }
};

void PrintTo(const Answer& answer, std::ostream* stream);

testing::Matcher<Answer> answered(int status, const std::string& words = "");

class Socket {
 public:
  explicit Socket(int port);
  ~Socket();
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  void send(std::string_view bytes) const;
  /// Reads until `text` has come, or else to the end.
  const std::string& read_until(std::string_view text = {});
  /// Reads to the end.
  Answer finish();

 private:
  int descriptor_;
  std::string received_;
};

/// A whole request that asks for the connection to be closed. `headers` are whole lines.
std::string post_request(const std::string& path, const std::string& body,
                         const std::string& headers = "");

class Serving : public Program {
 protected:
  /// Waits until it is ready.
  void serve(const std::string& arguments);
  void TearDown() override;

  [[nodiscard]] Answer ask(const std::string& request) const;
  [[nodiscard]] Answer get(const std::string& path, const std::string& headers = "") const;
  [[nodiscard]] Answer post(const std::string& path, const std::string& body,
                            const std::string& headers = "") const {
    return ask(post_request(path, body, headers));
  }
  [[nodiscard]] Answer post_json(const std::string& path, const Json& body) const {
    return post(path, body.dump(), "Content-Type: application/json\r\n");
  }
  /// Waits until /metrics has that line.
  [[nodiscard]] bool comes_to(const std::string& line) const;

  std::optional<Process> server;
  int port = 0;
};

}  // namespace impel::test
