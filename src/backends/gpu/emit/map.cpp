#include "backends/gpu/emit/region_writer.h"

namespace impel::gpu {

// Neighbouring threads take neighbouring elements, so that their accesses coalesce.
Emitted emit_map(const Launch& launch) {
  Writer out(launch);
  out.for_each_item(ir::region_of(launch.attrs).domain.elements());
  const auto offset = [&](const ir::Layout& layout, bool) { return out.offset(layout, "item"); };
  RegionWriter(out, launch, offset).store(false);
  return {{std::move(out).finish()}};
}

}  // namespace impel::gpu
