#include "serve/client.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace impel::test {

void PrintTo(const Answer& answer, std::ostream* stream) {
  *stream << answer.status << " " << answer.body;
}

testing::Matcher<Answer> answered(int status, const std::string& words) {
  return testing::AllOf(testing::Field(&Answer::status, status),
                        testing::Field(&Answer::body, testing::HasSubstr(words)));
}

Socket::Socket(int port) : descriptor_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const timeval patience{60, 0};
  setsockopt(descriptor_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  std::ignore = connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

Socket::~Socket() { close(descriptor_); }

void Socket::send(std::string_view bytes) const {
  ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

const std::string& Socket::read_until(std::string_view text) {
  std::array<char, 4096> piece{};
  while (text.empty() || received_.find(text) == std::string::npos) {
    const ssize_t count = recv(descriptor_, piece.data(), piece.size(), 0);
    if (count <= 0) break;
    received_.append(piece.data(), count);
  }
  return received_;
}

Answer Socket::finish() {
  const std::string& all = read_until();
  const size_t end = all.find("\r\n\r\n");
  if (end == std::string::npos) return {};
  Answer answer{std::stoi(all.substr(9, 3)), all.substr(0, end + 2), all.substr(end + 4)};
  if (answer.head.find("chunked") == std::string::npos) return answer;
  const std::string chunks = std::exchange(answer.body, "");
  for (size_t at = 0; at < chunks.size();) {
    const size_t size = std::stoul(chunks.substr(at, 8), nullptr, 16);
    at = chunks.find('\n', at) + 1;
    answer.body += chunks.substr(at, size);
    at += size + 2;
  }
  return answer;
}

std::string post_request(const std::string& path, const std::string& body,
                         const std::string& headers) {
  return fmt::format("POST {} HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}",
                     path, body.size(), headers, body);
}

void Serving::serve(const std::string& arguments) {
  server.emplace(folder, fmt::format("serve {} --port 0 --device cpu", arguments));
  ASSERT_TRUE(server->wait_for(" at http://127.0.0.1:")) << server->finish().err;
  const std::string& said = server->error_output();
  port = std::stoi(said.substr(said.rfind(':') + 1));
}

void Serving::TearDown() {
  if (server) {
    server->send(SIGTERM);
    const Outcome outcome = server->finish();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
  Program::TearDown();
}

Answer Serving::ask(const std::string& request) const {
  Socket socket(port);
  socket.send(request);
  return socket.finish();
}

Answer Serving::get(const std::string& path, const std::string& headers) const {
  return ask(fmt::format("GET {} HTTP/1.1\r\nConnection: close\r\n{}\r\n", path, headers));
}

bool Serving::comes_to(const std::string& line) const {
  for (int tries = 0; tries < 6000; ++tries) {
    if (get("/metrics").body.find("\n" + line + "\n") != std::string::npos) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

}  // namespace impel::test
