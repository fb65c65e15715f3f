#pragma once
#include "backends/gpu/steps.h"

namespace impel::gpu {

/// Runs a program's steps as one captured graph, which costs the host a single call.
///
/// A graph freezes addresses. Arguments and results are new at each run, so they pass through
/// blocks of the graph's own, its ports. If any other block moves, the steps are issued plainly
/// until a run finds them all where the last one did, and are then captured again.
///
/// NCCL wants a collective captured by all the ranks at once or by none, and each rank captures in
/// its own time. So collectives are issued plainly, and each stretch between them is a graph.
class Replay {
 public:
  Replay(Device& device, const compiler::Plan& plan);

  /// Whether the module can, and the program has enough launches to gain by it.
  [[nodiscard]] bool is_worthwhile() const { return worthwhile_; }
  [[nodiscard]] int64_t port_bytes() const;

  /// For use within `Device::work`. `blocks` are the handles of `buffers`, and then the arena's.
  void run(Steps& steps, runtime::Buffers buffers, std::span<void* const> blocks);

 private:
  struct Port {
    int buffer;
    int64_t bytes;
    BlockPtr block;
  };

  [[nodiscard]] bool is_ready(Steps& steps, std::span<void* const> blocks);
  void capture(Steps& steps);
  [[nodiscard]] std::shared_ptr<void> graph_of(Steps& steps, size_t stretch) const;

  Device& device_;
  int inputs_;
  std::vector<Port> ports_;
  bool worthwhile_;
  // The handles other than the ports': of this run, of the last, and in the graph.
  std::vector<void*> fixed_;
  std::vector<void*> last_;
  std::vector<void*> captured_;
  std::vector<void*> frozen_;  // As `captured_`, with the ports'.
  std::vector<std::shared_ptr<void>> graphs_;
  int plain_runs_ = 0;  // In a row.
  std::string failure_;
};

}  // namespace impel::gpu
