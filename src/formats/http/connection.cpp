#include "formats/http/connection.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

namespace impel::http {

Connection::~Connection() {
  shutdown(socket_, SHUT_WR);
  const Deadline end = Clock::now() + Seconds(0.25);
  while (Clock::now() < end && wait_for(POLLIN, end) &&
         recv(socket_, buffer_.data(), buffer_.size(), MSG_DONTWAIT) > 0) {
  }
  close(socket_);
}

bool Connection::wait_for(int16_t events, Deadline deadline) const {
  pollfd watched{.fd = socket_, .events = events};
  while (true) {
    const double left = std::clamp(Seconds(deadline - Clock::now()).count(), 0.0, 3600.0);
    const int ready = poll(&watched, 1, static_cast<int>(std::ceil(1e3 * left)));
    if (ready > 0 || Clock::now() >= deadline) return ready > 0;
  }
}

bool Connection::wait_to_read(std::chrono::milliseconds most) const {
  return !unread_.empty() || wait_for(POLLIN, Clock::now() + most);
}

bool Connection::has_left() const { return wait_for(POLLRDHUP, Clock::now()); }

ssize_t Connection::read(char* to, size_t most) {
  if (allowed_ <= 0) return -1;
  if (unread_.empty()) {
    if (is_late() || !wait_for(POLLIN, deadline_)) return -1;
    const ssize_t count = recv(socket_, buffer_.data(), buffer_.size(), MSG_DONTWAIT);
    if (count <= 0) return count;
    unread_ = {buffer_.data(), static_cast<size_t>(count)};
  }
  const size_t count = unread_.copy(to, most);
  unread_.remove_prefix(count);
  allowed_ -= static_cast<int64_t>(count);
  return static_cast<ssize_t>(count);
}

ssize_t Connection::write(const char* from, size_t count) {
  const Deadline deadline = Clock::now() + patience_;
  for (size_t done = 0; done < count;) {
    if (Clock::now() >= deadline || !wait_for(POLLOUT, deadline)) return -1;
    const ssize_t sent = send(socket_, from + done, count - done, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return -1;
    done += std::max<ssize_t>(sent, 0);
  }
  return static_cast<ssize_t>(count);
}

}  // namespace impel::http
