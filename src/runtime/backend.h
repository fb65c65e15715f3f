// The contract between the core and a device.
#pragma once
#include <span>

#include "compiler/plan.h"
#include "ir/target.h"
#include "runtime/device_memory.h"

namespace impel::runtime {

/// Where each of a plan's buffers starts. A device with memory of its own gets the blocks of the
/// inputs and the results, and keeps its own arena.
using Buffers = std::span<std::byte* const>;

/// One of a plan's inputs, in the order in which a kernel reads it. Its owner keeps that copy until
/// the input changes, for all the programs that want the same `form`.
struct PackedInput {
  int input = 0;
  std::string form;
  int64_t bytes = 0;
  std::function<void(const std::byte* input, std::byte* to)> pack;
  const std::byte* data = nullptr;  ///< To be set before each run.
};

/// A plan's launches, made ready for one device.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Runs them in order. Throws `Error` if an index is out of range, and runs no more.
  virtual void run(Buffers buffers) = 0;

  /// Likewise, but waits for them, and gives each one's time. After those comes, for each
  /// collective, the time from its start until it was over.
  virtual void run_timed(Buffers buffers, std::span<double> seconds);

  [[nodiscard]] virtual std::span<PackedInput* const> packed_inputs() const { return {}; }

  /// The time that a launch's product takes, as a share of what its count of FLOPs suggests.
  [[nodiscard]] virtual double share_of_flops(size_t /*launch*/) const { return 1; }

  // The rest is for a device with memory of its own.

  /// Stops keeping its arena alive for the next run.
  virtual void release_arena() {}
  /// The memory that it takes besides the plan's.
  [[nodiscard]] virtual int64_t own_bytes() const { return 0; }
  /// Whether all its launches cost the host about as much as one.
  [[nodiscard]] virtual bool replays() const { return false; }
};

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual const ir::Target& target() const = 0;

  /// Null if it works in the host's memory.
  [[nodiscard]] virtual DeviceMemory* memory() const { return nullptr; }

  /// The scratch memory that `launch` needs, which the plan then provides: kernels never allocate.
  [[nodiscard]] virtual int64_t workspace_bytes(const compiler::Launch& launch) const = 0;

  /// The result may refer to `plan`, which outlives it.
  [[nodiscard]] virtual std::unique_ptr<Executable> load(const compiler::Plan& plan) const = 0;
};

/// The first element of an operand that is in a buffer.
[[nodiscard]] inline std::byte* address_of(const compiler::Operand& operand, Buffers buffers) {
  return buffers[operand.buffer] + operand.layout.offset * size_of(operand.dtype);
}

/// `index` as a position on the indexed axis, or -1 if it is out of range.
[[nodiscard]] inline int64_t resolve_index(int64_t index, const ir::IndexAttrs& axis) {
  if (index < 0 && !axis.labels) index += axis.size;
  return index >= 0 && index < axis.size ? index : -1;
}

[[noreturn]] void fail_out_of_range(int64_t index, const ir::IndexAttrs& axis);

}  // namespace impel::runtime
