// Runs the samples that are waiting as one batch. It never waits for more, so an idle server
// answers at once, and a busy one in larger batches.
#pragma once
#include "jobs/commands/predictor.h"
#include "jobs/commands/serve/queue.h"

namespace impel::serve {

/// Which samples may share a batch.
enum class Sharing : uint8_t {
  None,     ///< Each is run as it is.
  Alike,    ///< Those of the same types, whose first axes are all 1.
  Padding,  ///< Likewise, but zeros may be added along a second axis.
};

/// The inputs of some samples.
class Inputs {
 public:
  /// Throws a `Refusal` once they are too many or too large.
  void add(Tensors sample);

 private:
  friend class Batcher;
  Parts parts_;
  int64_t bytes_ = 0;
};

class Batcher {
 public:
  /// Compiles `forward` for the fastest device, which is chosen by the sample `example`.
  Batcher(const ServeJob& job, Queue& queue, Sharing sharing, const Function& forward,
          const Tensors& example);
  /// For a `run` that compiles for itself.
  Batcher(const ServeJob& job, Queue& queue, Sharing sharing, Device device, Function run);

  /// On a connection's thread: each sample's outputs.
  [[nodiscard]] std::vector<Tensors> answer(const http::Request& request, Inputs inputs) const;

  // On the model's thread.
  [[nodiscard]] Tensors run_now(const Tensors& sample) const;
  void work() const;

 private:
  void run(std::span<const Turn> turns) const;

  Queue& queue_;
  Sharing sharing_;
  int64_t batch_size_;
  Device device_ = default_device();
  Function run_;
};

/// Each size of batch costs a program, so they are powers of two, or `most`.
[[nodiscard]] int64_t rows_for(int64_t samples, int64_t most);

/// Row `row` of a tensor that has its value, with a first axis of 1. Nothing is compiled.
[[nodiscard]] Tensor row_of(const Tensor& batch, int64_t row);

}  // namespace impel::serve
