// How work goes from the connections' threads to the model's, and news of it comes back.
#pragma once
#include <condition_variable>
#include <deque>
#include <list>
#include <optional>

#include "base/function_ref.h"
#include "formats/http/listener.h"
#include "impel/commands.h"
#include "jobs/commands/serve/metrics.h"
#include "jobs/running.h"

namespace impel::serve {

/// The most that a request's inputs may take once they are decoded, and all that wait together.
inline constexpr int64_t kMostWaitingBytes = int64_t{256} << 20;

/// A sample to run, or a text to write. Once its last news is out, it is the connection's again.
struct Part {
  virtual ~Part() = default;
  [[nodiscard]] virtual int64_t bytes() const = 0;
};

using Parts = std::vector<std::unique_ptr<Part>>;

struct News {
  size_t part = 0;
  std::string text;  ///< More of what is being written.
  bool is_last = false;
};

class Queue;

/// One request's work.
class Order {
 public:
  explicit Order(Parts given) : parts(std::move(given)) {}

  void post(News news);
  /// The connection throws it, and the other parts are dropped.
  void fail(std::exception_ptr error);
  [[nodiscard]] bool is_dropped() const { return is_dropped_; }

  const Parts parts;

 private:
  friend class Queue;
  friend class Ticket;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<News> news_;
  std::exception_ptr error_;
  std::atomic<bool> is_dropped_ = false;
  std::atomic<size_t> taken_ = 0;
  int64_t bytes_ = 0;
};

/// A part, in the hands of the model's thread.
struct Turn {
  std::shared_ptr<Order> order;
  size_t index = 0;

  template <class T>
  [[nodiscard]] T& part() const {
    return static_cast<T&>(*order->parts[index]);
  }
};

class Queue {
 public:
  Queue(const ServeJob& job, Metrics& metrics) : job_(job), metrics_(metrics) {}

  [[nodiscard]] Metrics& metrics() const { return metrics_; }

  /// Up to `most` parts that `suit`, in the order in which they came. If it `waits`, it gives none
  /// only once the queue is closed.
  [[nodiscard]] std::vector<Turn> take(size_t most, bool waits,
                                       FunctionRef<bool(const Part&)> suit);

  /// From now on, all who wait get 503.
  void close();
  [[nodiscard]] bool is_closed() const { return is_closed_; }

 private:
  friend class Ticket;

  void add(const std::shared_ptr<Order>& order);
  void sweep();

  const ServeJob& job_;
  Metrics& metrics_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<std::shared_ptr<Order>> orders_;
  std::atomic<bool> is_closed_ = false;
};

/// A connection's claim on some work, which is cancelled when this ends.
class Ticket {
 public:
  /// Throws a `Refusal` if the queue is full.
  Ticket(Queue& queue, const http::Request& request, Parts parts);
  ~Ticket();
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;

  /// Waits for news, and gives none once all parts have ended. Throws what the work did, or a
  /// `Refusal` if the client has left or its turn does not come.
  [[nodiscard]] std::optional<News> next();

  template <class T>
  [[nodiscard]] T& part(size_t index) const {
    return static_cast<T&>(*order_->parts[index]);
  }
  [[nodiscard]] size_t size() const { return order_->parts.size(); }

 private:
  Queue& queue_;
  const http::Request& request_;
  std::shared_ptr<Order> order_;
  size_t ended_ = 0;
  Clock::time_point start_ = Clock::now();
};

}  // namespace impel::serve
