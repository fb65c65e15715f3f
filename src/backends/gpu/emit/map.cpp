// Map kernels. A copy is one, and so is the epilogue of a library's product.
#include "backends/gpu/emit/region_writer.h"
#include "backends/gpu/emit/regions.h"
#include "base/arithmetic.h"
#include "ir/build.h"

namespace impel::gpu {
namespace {

// With fewer, too few bytes are on their way to keep the memory busy.
constexpr int kElementsPerThread = 4;

KernelCode map_kernel(const Launch& launch) {
  Writer out(launch);
  write_map(out, launch);
  return std::move(out).finish();
}

}  // namespace

// Neighbouring threads take neighbouring packs, so that their accesses coalesce.
void write_map(Writer& out, const Launch& launch) {
  const Shape& domain = ir::region_of(launch.attrs).domain;
  const Packs packs(out, element_operands(launch), ir::axes_between(0, domain.rank()));
  const int depth = out.is_large() ? std::max(1, kElementsPerThread / packs.width()) : 1;
  out.let("end", domain.elements());
  out.set_groups(ceil_div(domain.elements(), kGroupThreads * depth * packs.width()));
  const Walk walk{
      .packs = packs,
      .offset = [&](const ir::Layout& layout, bool) { return out.offset(layout, "at"); },
      .depth = depth,
      .locate = fmt::format("const I at = (((I)group * {} + u) * THREADS + THREAD) * {};\n"
                            "if (at < end)",
                            depth, packs.width())};
  RegionWriter(out, launch, walk).store_elements();
}

Emitted emit_map(const Launch& launch) { return {{map_kernel(launch)}}; }

KernelCode emit_unstoppable(const Launch& launch) {
  Writer out(launch);
  write_map(out, launch);
  KernelCode code = std::move(out).finish_body();
  code.text = kernel_text("block", code.buffers.size(), code.text);
  return code;
}

KernelCode emit_epilogue(const Launch& launch) {
  Draft draft(launch);
  const int output = draft.region.product->output;
  const int product = draft.product_position();
  Operand written = launch.outputs[output];
  written.layout = written.layout.reshaped(draft.region.domain).value();
  const int load = draft.load(written);
  draft.region.body[product] = draft.region.body[load];
  draft.region.product.reset();
  if (draft.region.results[output] == product) draft.drop_output(output);
  return map_kernel(std::move(draft).finish());
}

Launch copy_launch(const Operand& from, const Operand& to) {
  Draft draft(to.shape());
  int value = draft.load(from);
  if (from.dtype != to.dtype) value = draft.map(ir::Fn::Cast, to.dtype, {value});
  draft.store(value, to);
  return std::move(draft).finish();
}

KernelCode emit_copy(const Operand& from, const Operand& to) {
  return map_kernel(copy_launch(from, to));
}

}  // namespace impel::gpu
