#include "backends/gpu/emit/region_writer.h"

#include "backends/gpu/emit/expressions.h"

namespace impel::gpu {

using Kind = ir::Instruction::Kind;

RegionWriter::RegionWriter(Writer& out, const Launch& launch, Offset offset)
    : out_(out),
      launch_(launch),
      region_(ir::region_of(launch.attrs)),
      offset_(std::move(offset)),
      names_(region_.body.size()),
      declared_(launch.inputs.size()) {}

std::string RegionWriter::load(int input, bool per_row) {
  const Operand& operand = launch_.inputs[input];
  if (operand.source == Operand::Source::Constant) {
    return out_.constant(operand.constant, operand.dtype);
  }
  const std::string offset = offset_(operand.layout, per_row);
  if (operand.source == Operand::Source::Positions) {
    return fmt::format("{} + {}", out_.size(operand.layout.offset), offset);
  }
  if (!declared_[input]) out_.pointer(fmt::format("in{}", input), operand);
  declared_[input] = true;
  return widened(fmt::format("in{}[{}]", input, offset), operand.dtype);
}

std::string RegionWriter::value(int position) {
  if (is_defined(position)) return names_[position];
  const ir::Instruction& line = region_.body[position];
  if (line.kind == Kind::Spread) return value(line.args[0]);

  std::string expression;
  if (line.kind == Kind::Load) {
    expression = load(line.args[0], line.per_row);
  } else {
    std::vector<std::string> operands;
    operands.reserve(line.args.size());
    for (const int arg : line.args) operands.push_back(value(arg));
    expression = apply(line.fn, operands, region_.body[line.args.back()].dtype, line.dtype);
  }
  out_.line("const {} v{} = {};", value_type(line.dtype), position, expression);
  return names_[position] = fmt::format("v{}", position);
}

void RegionWriter::forget_elements() {
  for (size_t i = 0; i < names_.size(); ++i) {
    if (!region_.body[i].per_row) names_[i].clear();
  }
}

void RegionWriter::store(bool per_row, std::string_view condition) {
  const auto layout = ir::Layout::dense(per_row ? region_.row_shape() : region_.domain);
  std::string stores;
  for (size_t i = 0; i < region_.results.size(); ++i) {
    if (region_.body[region_.results[i]].per_row != per_row) continue;
    const Operand& output = launch_.outputs[i];
    out_.pointer(fmt::format("out{}", i), output);
    const std::string result = narrowed(value(region_.results[i]), output.dtype);
    stores += fmt::format("out{}[{}] = {};\n", i, offset_(layout, per_row), result);
  }
  out_.line("if ({}) {{\n{}}}", condition, stores);
}

}  // namespace impel::gpu
