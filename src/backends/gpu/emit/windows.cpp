// Max pooling and resampling: a thread for each output, and its window from a table.
#include "backends/gpu/emit/writer.h"
#include "ir/build.h"

namespace impel::gpu {

Emitted emit_max_pool(const Launch& launch) {
  const Shape& x = launch.inputs[0].shape();
  const auto& spans = std::get<ir::PoolAttrs>(launch.attrs).spans;
  const int axes = x.rank() - 2;
  Writer out(launch);
  out.pointer("x", launch.inputs[0]);
  out.pointer("y", launch.outputs[0]);
  out.pointer("places", launch.outputs[1]);
  out.let("channels", x[-1]);
  out.let("image", x.elements() / x[0]);
  for (int axis = 0; axis < axes; ++axis) {
    out.let(fmt::format("size{}", axis), x[axis + 1]);
    out.let(fmt::format("outputs{}", axis), std::ssize(spans[axis]));
  }
  out.for_each_item(launch.outputs[0].shape().elements());

  Dims table;
  out.add("I rest = item / channels;\n");
  for (int axis = axes - 1; axis >= 0; --axis) {
    out.line(
        "GLOBAL const i64* span{0} = spans + {1} + rest % outputs{0} * 3;\nrest /= outputs{0};",
        axis, out.size(std::ssize(table)));
    for (const ir::Span& span : spans[axis])
      table.insert(table.end(), {span.first, span.count, span.step});
  }
  out.array("spans", table);

  out.add("float best = -INF;\nI best_place = -1;\nconst I place0 = 0;\n");
  for (int axis = 0; axis < axes; ++axis) {
    out.line(R"(for (I i{0} = 0; i{0} < span{0}[1]; ++i{0}) {{
const I place{1} = place{0} * size{0} + span{0}[0] + i{0} * span{0}[2];)",
             axis, axis + 1);
  }
  out.line(R"(const float value = x[rest * image + place{0} * channels + item % channels];
if (best_place < 0 || value > best || value != value) {{
  best = value;
  best_place = place{0};
}}
{1}
y[item] = best;
places[item] = (i32)best_place;)",
           axes, std::string(axes, '}'));
  return {{std::move(out).finish()}};
}

Emitted emit_resample(const Launch& launch) {
  const auto& [axis, taps] = std::get<ir::ResampleAttrs>(launch.attrs);
  const Shape shape = ir::around(launch.inputs[0].shape(), axis);
  // Where each output's taps start, and then a position and a weight for each tap.
  Dims table(taps.size() + 1);
  for (size_t output = 0; output < taps.size(); ++output) {
    table[output] = std::ssize(table);
    for (const ir::Tap& tap : taps[output]) {
      table.insert(table.end(),
                   {tap.position, std::bit_cast<uint32_t>(static_cast<float>(tap.weight))});
    }
  }
  table[taps.size()] = std::ssize(table);

  Writer out(launch);
  out.pointer("x", launch.inputs[0]);
  out.pointer("y", launch.outputs[0]);
  out.let("size", shape[1]);
  out.let("inner", shape[2]);
  out.let("outputs", std::ssize(taps));
  out.for_each_item(launch.outputs[0].shape().elements());
  out.array("taps", table);
  out.add(R"(const I output = item / inner % outputs;
const I first = item / inner / outputs * size * inner + item % inner;
float sum = 0;
for (I t = taps[output]; t < taps[output + 1]; t += 2) {
  sum += x[first + taps[t] * inner] * AS_FLOAT(taps[t + 1]);
}
y[item] = sum;
)");
  return {{std::move(out).finish()}};
}

}  // namespace impel::gpu
