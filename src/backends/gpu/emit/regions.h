// Fused launches made from others, so that one writer serves all the kernels that they take.
#pragma once
#include "backends/gpu/emit/writer.h"
#include "ir/region.h"

namespace impel::gpu {

/// A launch whose region can be changed. Its instructions may come in any order.
class Draft {
 public:
  /// An empty map kernel.
  explicit Draft(Shape domain) { region.domain = std::move(domain); }
  /// From a fused launch, or from a product, which gets an epilogue that only stores it.
  explicit Draft(const Launch& launch);

  /// Each gives the position of what it adds.
  int append(ir::Instruction line);
  int load(const Operand& operand);
  int constant(int64_t value, DType dtype);
  int map(ir::Fn fn, DType dtype, std::vector<int> args);
  [[nodiscard]] int product_position() const;

  void store(int position, const Operand& output);
  void drop_output(size_t index);

  /// Gives the domain `parts` as its one reduced axis, in place of any that it had. Only what was
  /// for each row still has a meaning.
  void reduce_over(int64_t parts);

  [[nodiscard]] Launch finish() &&;

  ir::Region region;

 private:
  Launch launch_{.op = ir::Op::Fused};
};

[[nodiscard]] Operand constant_operand(const TensorType& type, Number value);

/// The statements of a map kernel.
void write_map(Writer& out, const Launch& launch);

[[nodiscard]] Launch copy_launch(const Operand& from, const Operand& to);

/// As few kernels as will do for map launches that do not depend on one another.
[[nodiscard]] std::vector<KernelCode> join_all(std::span<const Launch> launches);

/// One kernel for a reduce launch, however long its rows are.
[[nodiscard]] KernelCode reduce_uncut(const Launch& launch);

}  // namespace impel::gpu
