#include "impel/loader.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <numeric>
#include <thread>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/machine.h"
#include "data/batch.h"
#include "data/share.h"
#include "data/shuffle.h"
#include "impel/compile.h"

namespace impel {
namespace {

constexpr int64_t kPrefetchBytes = 4 << 20;
constexpr int64_t kMinDepth = 2;
constexpr int64_t kMaxDepth = 256;

// Keeps the order of samples apart from other uses of the same seed.
constexpr uint64_t kShuffleStream = 0x73687566666c65;
constexpr uint64_t kVariationStream = 0x76617279;

// Sorting more batches together pads less, and sorting fewer mixes the samples more.
constexpr int64_t kBatchesSortedTogether = 100;

// Regroups a shuffled `order` into batches of like lengths, in random turn. A short one stays last.
std::vector<int64_t> bucketed(std::vector<int64_t> order, const std::vector<int64_t>& lengths,
                              int64_t batch_size, uint64_t key) {
  std::vector<int64_t> turns(order.size() / batch_size);
  const int64_t in_whole_batches = std::ssize(turns) * batch_size;
  const int64_t pool = kBatchesSortedTogether * batch_size;
  for (int64_t first = 0; first < in_whole_batches; first += pool) {
    std::ranges::stable_sort(
        std::span(order).subspan(first, std::min(pool, in_whole_batches - first)), {},
        [&](int64_t sample) { return lengths[sample]; });
  }
  std::iota(turns.begin(), turns.end(), int64_t{0});
  shuffle(turns, key);
  std::vector<int64_t> result = order;
  for (int64_t i = 0; i < std::ssize(turns); ++i) {
    std::copy_n(&order[turns[i] * batch_size], batch_size, &result[i * batch_size]);
  }
  return result;
}

// Takes batches back when their tensors die: fresh memory would cost a page fault every 4 KiB.
class BatchPool : public std::enable_shared_from_this<BatchPool> {
 public:
  BatchPool(std::vector<TensorType> fields, int64_t batch_size, int64_t most_spare)
      : fields_(std::move(fields)), batch_size_(batch_size) {
    spare_.reserve(most_spare);
  }

  std::shared_ptr<Batch> take() {
    std::unique_ptr<Batch> batch = take_spare();
    if (!batch) batch = std::make_unique<Batch>(fields_, batch_size_);
    return {batch.release(), [pool = weak_from_this()](Batch* used) {
              std::unique_ptr<Batch> owned(used);
              if (const auto alive = pool.lock()) alive->keep(std::move(owned));
            }};
  }

 private:
  std::unique_ptr<Batch> take_spare() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) return nullptr;
    std::unique_ptr<Batch> batch = std::move(spare_.back());
    spare_.pop_back();
    return batch;
  }

  void keep(std::unique_ptr<Batch> batch) {
    const std::lock_guard lock(mutex_);
    if (spare_.size() < spare_.capacity()) spare_.push_back(std::move(batch));
  }

  std::vector<TensorType> fields_;
  int64_t batch_size_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Batch>> spare_;
};

}  // namespace

// The thread fills the queue and then sleeps until half of it is gone. Every core is busy with
// the step, so each waking stalls a step, and a few long ones cost less than many short ones.
class Loader::Prefetcher {
 public:
  Prefetcher(DatasetPtr data, const LoaderOptions& options)
      : data_(std::move(data)),
        options_(options),
        size_(data_->size()),
        batch_size_(std::min(options.batch_size, std::max<int64_t>(size_, 1))),
        share_size_(Share(batch_size_, 0, options.shares).count),
        batch_bytes_(share_size_ * sample_bytes(*data_)),
        depth_(std::clamp(kPrefetchBytes / batch_bytes_, kMinDepth, kMaxDepth)),
        pool_(std::make_shared<BatchPool>(data_->fields(), share_size_, depth_ + 2)) {}
  ~Prefetcher() { stop(); }
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;

  [[nodiscard]] int64_t batches() const { return ceil_div(size_, batch_size_); }
  [[nodiscard]] int64_t prefetch_bytes() const {
    return std::min(depth_, batches()) * batch_bytes_;
  }

  void start(int64_t epoch, int64_t batch) {
    stop();
    ready_.clear();
    failure_ = nullptr;
    stopping_ = false;
    position_ = batch;
    thread_ = std::thread([this, epoch, batch] { run(epoch, batch); });
  }

  std::optional<Tensors> next() {
    if (!thread_.joinable()) start(0, 0);
    if (position_ == batches()) return std::nullopt;
    std::unique_lock lock(mutex_);
    has_batch_.wait(lock, [&] { return !ready_.empty() || failure_; });
    if (ready_.empty()) std::rethrow_exception(failure_);
    Tensors batch = std::move(ready_.front());
    ready_.pop_front();
    const bool wake = std::ssize(ready_) == depth_ / 2;
    lock.unlock();
    if (wake) has_room_.notify_one();
    ++position_;
    return batch;
  }

 private:
  void stop() {
    if (!thread_.joinable()) return;
    publish([&] { stopping_ = true; }, has_room_);
    thread_.join();
  }

  void publish(const auto& change, std::condition_variable& waiter) {
    {
      const std::lock_guard lock(mutex_);
      change();
    }
    waiter.notify_one();
  }

  // False once the thread should end.
  bool wait_for_room() {
    std::unique_lock lock(mutex_);
    if (std::ssize(ready_) == depth_) {
      has_room_.wait(lock, [&] { return stopping_ || std::ssize(ready_) <= depth_ / 2; });
    }
    return !stopping_;
  }

  [[nodiscard]] std::vector<int64_t> order_of(int64_t epoch) const {
    std::vector<int64_t> order(size_);
    std::iota(order.begin(), order.end(), int64_t{0});
    if (!options_.shuffle) return order;
    const uint64_t key = random_bits(random_bits(kShuffleStream, options_.seed), epoch);
    shuffle(order, key);
    const std::vector<int64_t> lengths = data_->lengths();
    if (lengths.empty()) return order;
    if (std::ssize(lengths) != size_) {
      fail("the data set has {} samples, but {} lengths", size_, lengths.size());
    }
    return bucketed(std::move(order), lengths, batch_size_, random_bits(key, 0));
  }

  [[nodiscard]] Reading reading_of(int64_t epoch) const {
    Reading reading{.threads = options_.threads > 0 ? options_.threads : usable_cores()};
    if (options_.augment) {
      reading.variation = random_bits(random_bits(kVariationStream, options_.seed), epoch);
    }
    return reading;
  }

  void read_share(std::span<const int64_t> samples, Reading reading, Batch& batch) const {
    if (options_.shares == 1) return batch.read(*data_, samples, reading);
    const Share share(std::ssize(samples), options_.share, options_.shares);
    reading.batch = samples;
    reading.first = share.count > 0 ? share.first : 0;
    batch.read(*data_, samples.subspan(reading.first, std::max<int64_t>(share.count, 1)), reading);
  }

  void run(int64_t epoch, int64_t first_batch) {
    try {
      const Reading reading = reading_of(epoch);
      const std::vector<int64_t> order = order_of(epoch);
      for (int64_t at = first_batch * batch_size_; at < size_ && wait_for_room();
           at += batch_size_) {
        const std::shared_ptr<Batch> batch = pool_->take();
        read_share(std::span(order).subspan(at, std::min(batch_size_, size_ - at)), reading,
                   *batch);
        Tensors tensors = Batch::to_tensors(batch);
        if (options_.device) send(tensors, *options_.device);
        publish([&] { ready_.push_back(std::move(tensors)); }, has_batch_);
      }
    } catch (...) {
      publish([&] { failure_ = std::current_exception(); }, has_batch_);
    }
  }

  const DatasetPtr data_;
  const LoaderOptions options_;
  const int64_t size_;
  const int64_t batch_size_;
  const int64_t share_size_;
  const int64_t batch_bytes_;
  const int64_t depth_;
  const std::shared_ptr<BatchPool> pool_;

  int64_t position_ = 0;  // The batch that the consumer gets next.
  std::thread thread_;

  std::mutex mutex_;  // Guards all that follows.
  std::condition_variable has_batch_;
  std::condition_variable has_room_;
  std::deque<Tensors> ready_;
  std::exception_ptr failure_;
  bool stopping_ = false;
};

Loader::Loader(DatasetPtr data, const LoaderOptions& options) {
  if (!data) fail("Loader: there is no data set");
  if (options.batch_size < 1) fail("the batch size must be at least 1, not {}", options.batch_size);
  if (options.share < 0 || options.share >= options.shares) {
    fail("Loader: there is no share {} among {}", options.share, options.shares);
  }
  prefetcher_ = std::make_unique<Prefetcher>(std::move(data), options);
}

Loader::~Loader() = default;

int64_t Loader::batches() const { return prefetcher_->batches(); }
int64_t Loader::prefetch_bytes() const { return prefetcher_->prefetch_bytes(); }

void Loader::start(int64_t epoch, int64_t batch) {
  if (epoch < 0 || batch < 0 || batch > batches()) {
    fail("Loader: cannot start at batch {} of epoch {}: an epoch has {} batches", batch, epoch,
         batches());
  }
  prefetcher_->start(epoch, batch);
}

std::optional<Tensors> Loader::next() { return prefetcher_->next(); }

}  // namespace impel
