// Max pooling and resampling, a vector of channels at a time.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/pooling.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/kernel.h"
#include "backends/cpu/simd/partial-inl.h"
#include "base/threads.h"
#include "ir/build.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

using ir::Span;
using Spans = std::vector<Span>;
using Floats = hn::ScalableTag<float>;
constexpr Floats kD;
constexpr int64_t kWidth = hn::MaxLanes(kD);

// `image` is [depth, height, width, channels].
HWY_INLINE void pool_pixel(const float* image, int64_t height, int64_t width, int64_t channels,
                           const std::array<Span, 3>& spans, float* values, int32_t* places) {
  // Positions ride in float lanes, since they are only ever selected.
  const auto as_lanes = [](int64_t place) HWY_ATTR {
    return hn::BitCast(kD, hn::Set(hn::RebindToSigned<Floats>(), static_cast<int32_t>(place)));
  };
  const auto [along, down, across] = spans;
  const int64_t corner = (along.first * height + down.first) * width + across.first;
  for (int64_t c = 0; c < channels; c += kWidth) {
    auto best = hn::Set(kD, -std::numeric_limits<float>::infinity());
    auto best_place = as_lanes(corner);
    for (int64_t i = 0; i < along.count; ++i) {
      for (int64_t j = 0; j < down.count; ++j) {
        int64_t place = corner + (i * along.step * height + j * down.step) * width;
        for (int64_t k = 0; k < across.count; ++k, place += across.step) {
          const auto x = load_first(kD, image + place * channels + c, channels - c);
          const auto wins = hn::Or(x > best, hn::IsNaN(x));
          best = hn::IfThenElse(wins, x, best);
          best_place = hn::IfThenElse(wins, as_lanes(place), best_place);
        }
      }
    }
    store_first(best, kD, values + c, channels - c);
    store_first(best_place, kD, reinterpret_cast<float*>(places + c), channels - c);
  }
}

// `shape` is [batch, depth, height, width, channels].
void max_pool(const float* x, const Dims& shape, const std::vector<Spans>& spans, float* values,
              int32_t* places, Worker worker) {
  const int64_t channels = shape[4];
  const int64_t rows = std::ssize(spans[1]);
  const int64_t planes = std::ssize(spans[0]);
  const Range mine = worker.share(shape[0] * planes * rows);
  for (int64_t line = mine.begin; line < mine.end; ++line) {
    const float* image = x + line / rows / planes * shape[1] * shape[2] * shape[3] * channels;
    const Span along = spans[0][line / rows % planes];
    const Span down = spans[1][line % rows];
    int64_t at = line * std::ssize(spans[2]) * channels;
    for (const Span& across : spans[2]) {
      pool_pixel(image, shape[2], shape[3], channels, {along, down, across}, values + at,
                 places + at);
      at += channels;
    }
  }
}

// `shape` is [outer, size, inner].
void resample(const float* x, const Dims& shape, const ir::ResampleAttrs& attrs, float* out,
              Worker worker) {
  const int64_t inner = shape[2];
  const int64_t outputs = std::ssize(attrs.taps);
  const Range mine = worker.share(shape[0] * outputs);
  for (int64_t line = mine.begin; line < mine.end; ++line) {
    const float* slice = x + line / outputs * shape[1] * inner;
    const std::vector<ir::Tap>& taps = attrs.taps[line % outputs];
    for (int64_t c = 0; c < inner; c += kWidth) {
      auto sum = hn::Zero(kD);
      for (const ir::Tap& tap : taps) {
        sum = hn::MulAdd(load_first(kD, slice + tap.position * inner + c, inner - c),
                         hn::Set(kD, static_cast<float>(tap.weight)), sum);
      }
      store_first(sum, kD, out + line * inner + c, inner - c);
    }
  }
}

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(max_pool);
HWY_EXPORT(resample);

Kernel prepare_max_pool(const Launch& launch, int threads) {
  Dims shape = launch.inputs[0].shape().dims();
  auto spans = std::get<ir::PoolAttrs>(launch.attrs).spans;
  while (spans.size() < 3) {
    shape.insert(shape.begin() + 1, 1);
    spans.insert(spans.begin(), {{0, 1}});
  }
  return {.run = [=, &launch](Buffers buffers, std::byte*) {
    parallel(threads_worth(launch.cost.flops / 4, threads), [&](Worker worker) {
      const auto kernel = HWY_DYNAMIC_DISPATCH(max_pool);
      kernel(data_of<float>(launch.inputs[0], buffers), shape, spans,
             data_of<float>(launch.outputs[0], buffers),
             data_of<int32_t>(launch.outputs[1], buffers), worker);
    });
  }};
}

Kernel prepare_resample(const Launch& launch, int threads) {
  const auto& attrs = std::get<ir::ResampleAttrs>(launch.attrs);
  const Dims shape = ir::around(launch.inputs[0].shape(), attrs.axis).dims();
  return {.run = [=, &launch, &attrs](Buffers buffers, std::byte*) {
    parallel(threads_worth(launch.cost.flops / 8, threads), [&](Worker worker) {
      const auto kernel = HWY_DYNAMIC_DISPATCH(resample);
      kernel(data_of<float>(launch.inputs[0], buffers), shape, attrs,
             data_of<float>(launch.outputs[0], buffers), worker);
    });
  }};
}

}  // namespace impel::cpu
#endif
