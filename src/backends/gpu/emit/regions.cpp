#include "backends/gpu/emit/regions.h"

#include <algorithm>

namespace impel::gpu {

using Kind = ir::Instruction::Kind;

Operand constant_operand(const TensorType& type, Number value) {
  return {.dtype = type.dtype,
          .layout = {type.shape, Dims(type.shape.rank(), 0)},
          .source = Operand::Source::Constant,
          .constant = value};
}

Draft::Draft(const Launch& launch) : launch_(launch) {
  launch_.op = ir::Op::Fused;
  if (launch.op == ir::Op::Fused) {
    region = ir::region_of(launch.attrs);
    return;
  }
  const Operand& result = launch.outputs[0];
  region.domain = result.shape();
  region.product = {launch.op, launch.attrs, {result.dtype, result.shape()}};
  region.results = {append({Kind::Product, result.dtype})};
}

int Draft::append(ir::Instruction line) {
  region.body.push_back(std::move(line));
  return static_cast<int>(region.body.size()) - 1;
}

int Draft::load(const Operand& operand) {
  launch_.inputs.push_back(operand);
  const int input = static_cast<int>(launch_.inputs.size()) - 1;
  return append({.kind = Kind::Load, .dtype = operand.dtype, .args = {input}});
}

int Draft::constant(int64_t value, DType dtype) {
  return load(
      constant_operand({dtype, region.domain}, number_of(static_cast<double>(value), dtype)));
}

int Draft::map(ir::Fn fn, DType dtype, std::vector<int> args) {
  return append({Kind::Map, dtype, false, fn, std::move(args)});
}

int Draft::product_position() const {
  const auto product = std::ranges::find(region.body, Kind::Product, &ir::Instruction::kind);
  return static_cast<int>(product - region.body.begin());
}

void Draft::store(int position, const Operand& output) {
  region.results.push_back(position);
  launch_.outputs.push_back(output);
}

void Draft::drop_output(size_t index) {
  region.results.erase(region.results.begin() + static_cast<int>(index));
  launch_.outputs.erase(launch_.outputs.begin() + static_cast<int>(index));
}

void Draft::reduce_over(int64_t parts) {
  for (size_t i = region.results.size(); i-- > 0;) {
    if (!region.body[region.results[i]].per_row) drop_output(i);
  }
  const auto with_first = [](int64_t first, Dims rest) {
    rest.insert(rest.begin(), first);
    return rest;
  };
  for (const ir::Instruction& line : region.body) {
    if (line.kind != Kind::Load || !line.per_row) continue;
    ir::Layout& layout = launch_.inputs[line.args[0]].layout;
    layout = {with_first(1, layout.shape.dims()), with_first(0, layout.strides), layout.offset};
  }
  region.domain = with_first(parts, region.row_shape().dims());
  region.reduced = {0};
  region.kind = ir::Region::Kind::Reduce;
}

Launch Draft::finish() && {
  region.types.clear();
  for (const Operand& output : launch_.outputs) {
    region.types.push_back({output.dtype, output.shape()});
  }
  launch_.attrs = std::make_shared<const ir::Region>(std::move(region));
  return std::move(launch_);
}

}  // namespace impel::gpu
