// cpp-httplib parses requests and writes answers. Accepting and waiting are done here, since it
// bounds neither.
#include "formats/http/listener.h"

#include <netinet/tcp.h>
#include <poll.h>

#include <charconv>
#include <list>
#include <thread>
#include <utility>

#include "formats/http/connection.h"

namespace impel::http {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 50ms;
constexpr auto kLongestIdle = 15s;
constexpr int64_t kMostHeaderBytes = 64 << 10;
// So many more connections are told that there are too many. Any others are just closed.
constexpr int64_t kMostRefusals = 256;

std::string error_body(std::string_view message) {
  return R"({"error":")" + std::string(message) + R"("})";
}

class Exchange final : public Request {
 public:
  Exchange(Connection& connection, int64_t most_bytes)
      : connection_(connection), most_bytes_(most_bytes) {}

  /// Hides from the library all that it would act on by itself.
  void take(httplib::Request& request) {
    method_ = request.method;
    path_ = std::exchange(request.path, "/");
    headers_ = request.headers;
    request.ranges.clear();
    for (const char* name : {"Accept-Encoding", "Content-Type"}) request.headers.erase(name);
    const std::string length = header("Content-Length");
    const bool is_chunked = !header("Transfer-Encoding").empty();
    if (length.empty() && !is_chunked) request.headers.emplace("Content-Length", "0");
    const char* const end = length.data() + length.size();
    const auto [stop, error] = std::from_chars(length.data(), end, length_);
    if (!length.empty() && (stop != end || error != std::errc() || is_chunked)) length_ = -1;
    is_read_ = length_ == 0 && !is_chunked;
  }

  void use(const httplib::ContentReader* reader) { reader_ = reader; }
  [[nodiscard]] bool is_read() const { return is_read_ && !method_.empty(); }

  [[nodiscard]] const std::string& method() const override { return method_; }
  [[nodiscard]] const std::string& path() const override { return path_; }
  [[nodiscard]] bool has_left() const override { return connection_.has_left(); }

  [[nodiscard]] std::string header(const char* name) const override {
    const auto found = headers_.find(name);
    return found == headers_.end() ? "" : found->second;
  }

  Reading read_body(std::string& body) override {
    if (length_ < 0 || reader_ == nullptr) return Reading::Broken;
    bool fits = length_ <= most_bytes_;
    // Chunks have framing of their own.
    connection_.allow(2 * most_bytes_ + kMostHeaderBytes);
    is_read_ = fits && (*reader_)([&](const char* piece, size_t count) {
                 fits = static_cast<int64_t>(body.size() + count) <= most_bytes_;
                 if (fits) body.append(piece, count);
                 return fits;
               });
    if (is_read_) return Reading::Whole;
    return !fits ? Reading::TooLarge : connection_.is_late() ? Reading::TooSlow : Reading::Broken;
  }

 private:
  Connection& connection_;
  int64_t most_bytes_;
  std::string method_;
  std::string path_;
  httplib::Headers headers_;
  const httplib::ContentReader* reader_ = nullptr;
  int64_t length_ = 0;
  bool is_read_ = false;
};

// The library's callbacks have no other way to learn it.
thread_local Exchange* current = nullptr;

class Server final : public Listener, private httplib::Server {
 public:
  explicit Server(const Limits& limits) : limits_(limits) {
    // Its own choice, SO_REUSEPORT, would let two servers share a port unawares.
    set_socket_options([](int socket) { turn_on(socket, SOL_SOCKET, SO_REUSEADDR); });
    set_keep_alive_timeout(kLongestIdle.count());
    set_keep_alive_max_count(INT32_MAX);
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST") return HandlerResponse::Unhandled;
      answer(response);
      return HandlerResponse::Handled;
    });
    Post("/", [this](const httplib::Request&, httplib::Response& response,
                     const httplib::ContentReader& reader) {
      current->use(&reader);
      answer(response);
    });
    set_error_handler(HandlerWithResponse([](const httplib::Request&, httplib::Response& response) {
      if (!response.body.empty()) return HandlerResponse::Unhandled;
      response.set_header("Connection", "close");
      response.set_content(error_body("the request's head is malformed, too long or too slow"),
                           "application/json");
      return HandlerResponse::Handled;
    }));
  }

  ~Server() override {
    if (svr_sock_ != INVALID_SOCKET) close(svr_sock_);
  }

  bool bind(const std::string& host, int port) {
    errno = 0;
    port_ = port == 0 ? bind_to_any_port(host) : bind_to_port(host, port) ? port : -1;
    return port_ > 0 && ::listen(svr_sock_, SOMAXCONN) == 0;
  }

  [[nodiscard]] int port() const override { return port_; }

  void run(const http::Handler& handler, const std::atomic<bool>& stopping) override {
    handler_ = &handler;
    std::list<Client> clients;
    while (!stopping) {
      pollfd watched{.fd = svr_sock_, .events = POLLIN};
      const bool has_caller = poll(&watched, 1, kTick.count()) > 0;
      clients.remove_if([](const Client& client) { return client.is_done.load(); });
      if (has_caller) accept_one(clients, stopping);
    }
    shutdown(svr_sock_, SHUT_RDWR);
  }

 private:
  struct Client {
    std::atomic<bool> is_done = false;
    std::jthread thread;
  };

  static void turn_on(int socket, int level, int option) {
    const int on = 1;
    setsockopt(socket, level, option, &on, sizeof on);
  }

  void accept_one(std::list<Client>& clients, const std::atomic<bool>& stopping) {
    const int socket = accept4(svr_sock_, nullptr, nullptr, SOCK_CLOEXEC);
    if (socket < 0) return std::this_thread::sleep_for(kTick);
    if (std::ssize(clients) >= limits_.connections + kMostRefusals) return void(close(socket));
    turn_on(socket, IPPROTO_TCP, TCP_NODELAY);
    const bool has_room = served_ < limits_.connections;
    served_ += has_room ? 1 : 0;
    Client& client = clients.emplace_back();
    try {
      client.thread = std::jthread([=, this, &client, &stopping] {
        serve(socket, has_room, stopping);
        client.is_done = true;
      });
    } catch (const std::system_error&) {
      served_ -= has_room ? 1 : 0;
      clients.pop_back();
      close(socket);
    }
  }

  void serve(int socket, bool has_room, const std::atomic<bool>& stopping) {
    Connection connection(socket, limits_.seconds);
    if (!has_room) return refuse(connection);
    for (bool is_first = true; wait_for_request(connection, is_first, stopping); is_first = false) {
      if (!answer_one(connection, stopping)) break;
    }
    --served_;
  }

  static void refuse(Connection& connection) {
    const std::string body = error_body("the server has too many connections");
    const std::string answer =
        "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\n"
        "Content-Type: application/json\r\nContent-Length: " +
        std::to_string(body.size()) + "\r\n\r\n" + body;
    connection.write(answer.data(), answer.size());
  }

  // A connection that is only kept open makes way when there is no room for another.
  [[nodiscard]] bool wait_for_request(const Connection& connection, bool is_first,
                                      const std::atomic<bool>& stopping) const {
    const auto most = std::min<std::chrono::duration<double>>(
        kLongestIdle, is_first ? 1s * limits_.seconds : kLongestIdle);
    for (auto waited = 0ms; waited < most; waited += kTick) {
      if (connection.wait_to_read(kTick)) return true;
      if (stopping || (!is_first && waited >= 1s && served_ >= limits_.connections)) break;
    }
    return false;
  }

  // Whether the connection may be used again.
  bool answer_one(Connection& connection, bool is_last) try {
    Exchange exchange(connection, limits_.body_bytes);
    current = &exchange;
    connection.start_request();
    connection.allow(kMostHeaderBytes);
    bool was_last = false;
    return process_request(connection, is_last, was_last,
                           [&](httplib::Request& request) { exchange.take(request); }) &&
           exchange.is_read() && !was_last && !is_last;
  } catch (const std::exception&) {
    return false;
  }

  void answer(httplib::Response& to) const {
    http::Response response = (*handler_)(*current);
    to.status = response.status;
    for (const auto& [name, value] : response.headers) to.set_header(name, value);
    if (!current->is_read()) to.set_header("Connection", "close");
    if (!response.next_piece) return to.set_content(response.body, response.type);
    to.set_chunked_content_provider(
        response.type, [next = std::move(response.next_piece)](size_t, httplib::DataSink& sink) {
          const std::string piece = next();
          if (!piece.empty()) return sink.write(piece.data(), piece.size());
          sink.done();
          return true;
        });
  }

  Limits limits_;
  int port_ = 0;
  const http::Handler* handler_ = nullptr;
  std::atomic<int64_t> served_ = 0;
};

std::unique_ptr<Listener> open_listener(const std::string& host, int port, const Limits& limits) {
  auto server = std::make_unique<Server>(limits);
  if (server->bind(host, port)) return server;
  return nullptr;
}

}  // namespace
}  // namespace impel::http

extern "C" const impel::http::ListenerModule impel_listener_module{impel::http::kListenerVersion,
                                                                   impel::http::open_listener};
