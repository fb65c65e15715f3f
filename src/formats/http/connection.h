// One client's socket, as the stream that cpp-httplib reads and writes.
#pragma once
#include <httplib.h>

#include <array>
#include <chrono>

namespace impel::http {

/// The library's own stream limits each read, but neither a whole request's time nor its size.
class Connection final : public httplib::Stream {
 public:
  Connection(int socket, double seconds) : socket_(socket), patience_(seconds) {}
  /// What is unread is passed over for a moment first, or closing would destroy the last answer.
  ~Connection() override;
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Whether there is something to read, or the client has left, within so long.
  [[nodiscard]] bool wait_to_read(std::chrono::milliseconds most) const;
  [[nodiscard]] bool has_left() const;

  void start_request() { deadline_ = Clock::now() + patience_; }
  /// Reading fails after so many more bytes.
  void allow(int64_t bytes) { allowed_ = bytes; }
  [[nodiscard]] bool is_late() const { return Clock::now() >= deadline_; }

  [[nodiscard]] bool is_readable() const override { return true; }
  [[nodiscard]] bool is_writable() const override { return true; }
  ssize_t read(char* to, size_t most) override;
  ssize_t write(const char* from, size_t count) override;
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  /// httplib asks only so as to refuse what `select` cannot watch, and this class uses `poll`.
  [[nodiscard]] socket_t socket() const override { return 0; }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  using Deadline = std::chrono::time_point<Clock, Seconds>;

  [[nodiscard]] bool wait_for(int16_t events, Deadline deadline) const;

  int socket_;
  Seconds patience_;
  Deadline deadline_;
  int64_t allowed_ = 0;
  std::array<char, 1 << 14> buffer_{};
  std::string_view unread_;
};

}  // namespace impel::http
