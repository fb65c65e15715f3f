// Cumulative sums and top-k, along the middle axis of [outer, size, inner].
#include "backends/gpu/emit/writer.h"
#include "ir/build.h"

namespace impel::gpu {
namespace {

Writer start_along(const Launch& launch, const Shape& shape) {
  Writer out(launch);
  out.pointer("x", launch.inputs[0]);
  out.pointer("y", launch.outputs[0]);
  out.let("size", shape[1]);
  out.let("inner", shape[2]);
  return out;
}

}  // namespace

// A thread takes a line. It carries what each f32 addition loses into the next.
Emitted emit_cumsum(const Launch& launch) {
  const Shape shape =
      ir::around(launch.inputs[0].shape(), std::get<ir::AxisAttrs>(launch.attrs).axis);
  Writer out = start_along(launch, shape);
  out.for_each_item(shape[0] * shape[2]);
  out.add("I at = item / inner * size * inner + item % inner;\n");
  out.add(launch.inputs[0].dtype == DType::F32 ? R"(float total = 0, lost = 0;
for (I i = 0; i < size; ++i, at += inner) {
  const float term = x[at] + lost;
  const float next = total + term;
  lost = fabs(next) < INF ? term - (next - total) : 0;
  y[at] = total = next;
}
)"
                                               : R"(u64 total = 0;
for (I i = 0; i < size; ++i, at += inner) y[at] = (i64)(total += (u64)x[at]);
)");
  return {{std::move(out).finish()}};
}

// A group takes a line, and in each of k rounds finds the best of what comes after the last.
Emitted emit_top_k(const Launch& launch) {
  const auto& top = std::get<ir::TopKAttrs>(launch.attrs);
  const Shape shape = ir::around(launch.inputs[0].shape(), top.axis);
  Writer out = start_along(launch, shape);
  out.pointer("indices", launch.outputs[1]);
  out.let("k", top.k);
  out.let("largest", top.largest ? 1 : 0);
  out.set_groups(shape[0] * shape[2]);
  out.add(R"(#define AT(i) x[(GROUP / inner * size + (i)) * inner + GROUP % inner]
#define LESS(i, j) (AT(i) < AT(j) || (AT(j) != AT(j) && AT(i) == AT(i)))
#define BEFORE(i, j) (LESS(i, j) ? !largest : LESS(j, i) ? largest : (i) < (j))
SHARED I candidates[THREADS];
I last = -1;
for (I taken = 0; taken < k; ++taken) {
  I best = -1;
  for (I i = THREAD; i < size; i += THREADS) {
    if ((last < 0 || BEFORE(last, i)) && (best < 0 || BEFORE(i, best))) best = i;
  }
  candidates[THREAD] = best;
  BARRIER();
  if (THREAD == 0) {
    for (int t = 1; t < THREADS && t < size; ++t) {
      const I i = candidates[t];
      if (i >= 0 && (best < 0 || BEFORE(i, best))) best = i;
    }
    const I place = (GROUP / inner * k + taken) * inner + GROUP % inner;
    y[place] = AT(best);
    indices[place] = candidates[0] = best;
  }
  BARRIER();
  last = candidates[0];
  BARRIER();
}
#undef AT
#undef LESS
#undef BEFORE
)");
  return {{std::move(out).finish()}};
}

}  // namespace impel::gpu
