// Padding and concatenation, which are copies into windows of the result.
#include "backends/gpu/emit/regions.h"

namespace impel::gpu {
namespace {

Operand window_of(Operand result, const Operand& part, const Dims& start, const Dims& step) {
  result.layout = result.layout.window(part.shape(), start, step);
  return result;
}

}  // namespace

Emitted emit_pad(const Launch& launch) {
  const auto& pad = std::get<ir::WindowAttrs>(launch.attrs);
  const Operand& result = launch.outputs[0];
  const Operand fill = constant_operand({result.dtype, result.shape()}, pad.fill);
  const Operand& x = launch.inputs[0];
  return {{emit_copy(fill, result), emit_copy(x, window_of(result, x, pad.start, pad.step))}};
}

Emitted emit_concat(const Launch& launch) {
  const int axis = std::get<ir::AxisAttrs>(launch.attrs).axis;
  std::vector<Launch> copies;
  Dims start(launch.outputs[0].shape().rank(), 0);
  for (const Operand& part : launch.inputs) {
    const Dims step(start.size(), 1);
    copies.push_back(copy_launch(part, window_of(launch.outputs[0], part, start, step)));
    start[axis] += part.shape()[axis];
  }
  if (Writer(launch).is_large()) return {join_all(copies)};
  // Small ones do better to share their kernels.
  Emitted emitted;
  for (const Launch& copy : copies) emitted.kernels.push_back(emit_map(copy).kernels[0]);
  return emitted;
}

}  // namespace impel::gpu
