#include "jobs/commands/serve/queue.h"

#include "jobs/commands/serve/refusal.h"

namespace impel::serve {

void Order::post(News news) {
  const std::lock_guard lock(mutex_);
  news_.push_back(std::move(news));
  changed_.notify_one();
}

void Order::fail(std::exception_ptr error) {
  const std::lock_guard lock(mutex_);
  if (!error_) error_ = std::move(error);
  is_dropped_ = true;
  changed_.notify_one();
}

void Queue::sweep() {
  orders_.remove_if([](const std::shared_ptr<Order>& order) {
    return order->is_dropped() || order->taken_ == order->parts.size();
  });
  metrics_.waiting = std::ssize(orders_);
}

void Queue::add(const std::shared_ptr<Order>& order) {
  for (const auto& part : order->parts) order->bytes_ += part->bytes();
  const std::lock_guard lock(mutex_);
  sweep();
  int64_t bytes = order->bytes_;
  for (const auto& other : orders_) bytes += other->bytes_;
  if (std::ssize(orders_) >= job_.queue || (!orders_.empty() && bytes > kMostWaitingBytes)) {
    refuse(429, "the server is busy: {} requests are waiting", orders_.size());
  }
  orders_.push_back(order);
  sweep();
  changed_.notify_one();
}

std::vector<Turn> Queue::take(size_t most, bool waits, FunctionRef<bool(const Part&)> suit) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] {
    sweep();
    return !waits || is_closed_ || !orders_.empty();
  });
  std::vector<Turn> turns;
  for (const auto& order : orders_) {
    while (!is_closed_ && turns.size() < most && order->taken_ < order->parts.size() &&
           suit(*order->parts[order->taken_])) {
      turns.push_back({order, order->taken_++});
    }
  }
  sweep();
  return turns;
}

void Queue::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

Ticket::Ticket(Queue& queue, const http::Request& request, Parts parts)
    : queue_(queue), request_(request), order_(std::make_shared<Order>(std::move(parts))) {
  queue.add(order_);
}

Ticket::~Ticket() {
  if (ended_ == size()) return;
  if (!order_->is_dropped_.exchange(true)) ++queue_.metrics_.abandoned;
  const std::lock_guard lock(queue_.mutex_);
  queue_.sweep();
}

std::optional<News> Ticket::next() {
  constexpr std::chrono::milliseconds kGlance{20};
  std::unique_lock lock(order_->mutex_);
  while (ended_ < size()) {
    if (order_->error_) std::rethrow_exception(order_->error_);
    if (request_.has_left()) refuse(kClientLeft, "the client has left");
    if (!order_->news_.empty()) {
      News news = std::move(order_->news_.front());
      order_->news_.pop_front();
      ended_ += news.is_last ? 1 : 0;
      return news;
    }
    if (queue_.is_closed()) refuse(503, "the server has stopped");
    if (order_->taken_ == 0 && seconds_since(start_) > queue_.job_.timeout) {
      refuse(503, "the server is busy: the request waited {} s for its turn", queue_.job_.timeout);
    }
    order_->changed_.wait_for(lock, kGlance);
  }
  return std::nullopt;
}

}  // namespace impel::serve
