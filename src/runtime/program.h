#pragma once
#include "compiler/pipeline.h"
#include "runtime/arena.h"
#include "runtime/backend.h"

namespace impel::runtime {

/// A graph compiled for one device. Building it takes no memory for tensors, and running it
/// allocates nothing. One thread may run it at a time.
class Program {
 public:
  Program(ir::Graph graph, const Backend& backend, const compiler::PipelineOptions& options);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  [[nodiscard]] const compiler::Plan& plan() const { return plan_; }
  [[nodiscard]] const Executable& executable() const { return *executable_; }

  /// Where inputs and results must be: null for the host.
  [[nodiscard]] DeviceMemory* memory() const { return memory_; }
  [[nodiscard]] int64_t cache_bytes() const { return cache_bytes_; }

  /// Of the packed copies of its inputs.
  [[nodiscard]] int64_t packed_bytes() const { return packed_bytes_; }

  /// Throws `RunError`, with the numbers, if it needs more memory than its device has.
  void check_fits() const;

  /// Says where an input is, or where a result goes, for the runs that follow.
  void bind_input(size_t index, std::byte* data) { buffers_[index] = data; }
  void bind_result(size_t index, std::byte* data) { buffers_[plan_.inputs.size() + index] = data; }

  /// How many times `Executable::run_timed` gives.
  [[nodiscard]] size_t timings() const;

  /// If `seconds` is not empty, it takes those.
  void run(std::span<double> seconds = {});

  /// Stops keeping the arena alive for the next run.
  void release_arena();

 private:
  compiler::Plan plan_;
  std::unique_ptr<Executable> executable_;
  DeviceMemory* memory_;
  int64_t memory_bytes_;
  int64_t cache_bytes_;
  int64_t packed_bytes_ = 0;
  std::vector<std::byte*> buffers_;
  std::shared_ptr<Arena> arena_;
};

[[nodiscard]] int64_t total_bytes(std::span<const TensorType> types);

}  // namespace impel::runtime
