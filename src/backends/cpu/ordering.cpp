// Ops that go along one axis in order: cumulative sums and top-k, on [outer, size, inner].
#include <cmath>
#include <numeric>

#include "backends/cpu/kernel.h"
#include "base/arithmetic.h"
#include "base/threads.h"
#include "ir/build.h"

namespace impel::cpu {
namespace {

// How many columns are summed side by side.
constexpr int64_t kColumnBlock = 64;

template <class T, class Total>
void cumsum(const T* x, const Shape& shape, T* out, Worker worker) {
  const int64_t size = shape[1];
  const int64_t inner = shape[2];
  const int64_t blocks = ceil_div(inner, kColumnBlock);
  const Range mine = worker.share(shape[0] * blocks);
  for (int64_t block = mine.begin; block < mine.end; ++block) {
    const int64_t column = block % blocks * kColumnBlock;
    const int64_t width = std::min(kColumnBlock, inner - column);
    std::array<Total, kColumnBlock> totals{};
    for (int64_t row = 0; row < size; ++row) {
      const int64_t first = (block / blocks * size + row) * inner + column;
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) {
        totals[i] += x[first + i];
        out[first + i] = static_cast<T>(totals[i]);
      }
    }
  }
}

// Keeps the best `k` so far in a heap, with the worst of them on top.
template <class T>
void top_k_of_line(const T* x, int64_t size, int64_t stride, const ir::TopKAttrs& top,
                   std::span<int64_t> best) {
  const auto less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  const auto before = [&](int64_t i, int64_t j) {
    const T a = x[i * stride];
    const T b = x[j * stride];
    if (less(a, b)) return !top.largest;
    return less(b, a) ? top.largest : i < j;
  };
  std::iota(best.begin(), best.end(), 0);
  std::ranges::make_heap(best, before);
  for (int64_t i = top.k; i < size; ++i) {
    if (!before(i, best.front())) continue;
    std::ranges::pop_heap(best, before);
    best.back() = i;
    std::ranges::push_heap(best, before);
  }
  std::ranges::sort_heap(best, before);
}

template <class T>
void top_k(const Launch& launch, const Shape& shape, Buffers buffers, int64_t* heaps,
           Worker worker) {
  const auto& top = std::get<ir::TopKAttrs>(launch.attrs);
  const int64_t size = shape[1];
  const int64_t inner = shape[2];
  const std::span best(heaps + worker.index * top.k, top.k);
  const T* x = data_of<T>(launch.inputs[0], buffers);
  T* values = data_of<T>(launch.outputs[0], buffers);
  auto* indices = data_of<int64_t>(launch.outputs[1], buffers);
  const Range mine = worker.share(shape[0] * inner);
  for (int64_t line = mine.begin; line < mine.end; ++line) {
    const T* from = x + line / inner * size * inner + line % inner;
    top_k_of_line(from, size, inner, top, best);
    for (int64_t i = 0; i < top.k; ++i) {
      const int64_t place = (line / inner * top.k + i) * inner + line % inner;
      values[place] = from[best[i] * inner];
      indices[place] = best[i];
    }
  }
}

}  // namespace

Kernel prepare_cumsum(const Launch& launch, int threads) {
  const Operand& x = launch.inputs[0];
  const Operand& y = launch.outputs[0];
  const Shape shape = ir::around(x.shape(), std::get<ir::AxisAttrs>(launch.attrs).axis);
  return {.run = [=, &x, &y](Buffers buffers, std::byte*) {
    parallel(threads_worth(shape.elements(), threads), [&](Worker worker) {
      if (x.dtype == DType::F32) {
        cumsum<float, double>(data_of<float>(x, buffers), shape, data_of<float>(y, buffers),
                              worker);
      } else {
        cumsum<uint64_t, uint64_t>(data_of<uint64_t>(x, buffers), shape,
                                   data_of<uint64_t>(y, buffers), worker);
      }
    });
  }};
}

Kernel prepare_top_k(const Launch& launch, int threads) {
  const auto& top = std::get<ir::TopKAttrs>(launch.attrs);
  const Shape shape = ir::around(launch.inputs[0].shape(), top.axis);
  const auto kernel = launch.inputs[0].dtype == DType::F32 ? top_k<float> : top_k<int64_t>;
  const int workers = threads_worth(2 * shape.elements(), threads);
  return {workers * top.k * int64_t{sizeof(int64_t)},
          [=, &launch](Buffers buffers, std::byte* workspace) {
            parallel(workers, [&](Worker worker) {
              kernel(launch, shape, buffers, reinterpret_cast<int64_t*>(workspace), worker);
            });
          }};
}

}  // namespace impel::cpu
