#include "ir/ops/records.h"
#include "ir/region.h"

namespace impel::ir {
namespace {

using Kind = Instruction::Kind;

void check_instruction(const Region& region, int position, const Values& in) {
  const Instruction& line = region.body[position];
  if (line.kind == Kind::Load) {
    const TensorType type{line.dtype, line.per_row ? region.row_shape() : region.domain};
    expect(in.at(line.args[0]).type() == type, "a fused input shaped as the domain");
    return;
  }
  const bool changes_level = line.kind == Kind::Reduce || line.kind == Kind::Spread;
  for (const int arg : line.args) {
    expect(arg < position, "instructions in order");
    expect((region.body[arg].per_row != line.per_row) == changes_level, "operands of one level");
  }
}

Types infer_fused(const Values& in, const Attrs& attrs) {
  const Region& region = region_of(attrs);
  for (int i = 0; i < std::ssize(region.body); ++i) check_instruction(region, i, in);
  for (size_t i = 0; i < region.results.size(); ++i) {
    const Instruction& line = region.body.at(region.results[i]);
    const int64_t elements = (line.per_row ? region.row_shape() : region.domain).elements();
    expect(region.types.at(i).dtype == line.dtype && region.types[i].shape.elements() == elements,
           "a fused output as large as its level");
  }
  return region.types;
}

int64_t fused_flops(const Node& node) {
  const Region& region = region_of(node.attrs);
  const int64_t rows = region.row_shape().elements();
  int64_t flops = region.product ? region.product->flops : 0;
  for (const Instruction& line : region.body) {
    if (line.kind == Kind::Reduce) flops += region.domain.elements();
    if (line.kind == Kind::Map && line.fn != Fn::Copy) {
      flops += line.per_row ? rows : region.domain.elements();
    }
  }
  return flops;
}

}  // namespace

const OpRecord fused_op{"fused", infer_fused, nullptr, fused_flops};

}  // namespace impel::ir
