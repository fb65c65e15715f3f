#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/tiles/memory_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/tiles/lanes.h"
#include "base/half.h"

HWY_BEFORE_NAMESPACE();
namespace impel::cpu::HWY_NAMESPACE {
namespace {

// How an element in memory stands for a lane.

template <class InMemory, class InLane>
struct Plain {
  using Stored = InMemory;
  using Lane = InLane;
  static Lane widen(Stored x) { return static_cast<Lane>(x); }
  static Stored narrow(Lane x) { return static_cast<Stored>(x); }
};

struct Boolean : Plain<uint8_t, float> {
  static float widen(uint8_t x) { return x == 0 ? 0.0F : 1.0F; }
};

struct Byte : Plain<uint8_t, float> {
  static uint8_t narrow(float x) { return static_cast<uint8_t>(static_cast<int32_t>(x)); }
};

struct Half : Plain<uint16_t, float> {
  static float widen(uint16_t x) { return widen_f16(x); }
  static uint16_t narrow(float x) { return narrow_f16(x); }
};

struct Brain : Plain<uint16_t, float> {
  static float widen(uint16_t x) { return widen_bf16(x); }
  static uint16_t narrow(float x) { return narrow_bf16(x); }
};

template <class Format>
HWY_INLINE void load_run(const typename Format::Stored* from, int64_t stride, int64_t length,
                         typename Format::Lane* to, int64_t to_stride) {
  if (stride == 1 && to_stride == 1) {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) to[i] = Format::widen(from[i]);
  } else if (stride == 0 && to_stride == 1) {
    const auto value = Format::widen(*from);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) to[i] = value;
  } else {
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; ++i) to[i * to_stride] = Format::widen(from[i * stride]);
  }
}

template <class Format>
void load(const Walker& walker, const std::byte* memory, int64_t first, int64_t count,
          std::byte* lanes) {
  const int64_t stride = walker.stride();
  const int64_t step = walker.run_step();
  constexpr int64_t kColours = 3;
  walker.for_each_sheet(
      first, count, [&](int64_t done, int64_t offset, int64_t runs, int64_t length) HWY_ATTR {
        const auto* from = reinterpret_cast<const typename Format::Stored*>(memory) + offset;
        auto* to = reinterpret_cast<typename Format::Lane*>(lanes) + done;
        // Very short runs are read across, and planes of colours by whole vectors.
        if (length == kColours && step == 1) {
#pragma omp simd
          for (int64_t i = 0; i < runs; ++i) {
            to[kColours * i] = Format::widen(from[i]);
            to[kColours * i + 1] = Format::widen(from[i + stride]);
            to[kColours * i + 2] = Format::widen(from[i + 2 * stride]);
          }
        } else if (length < kLaneBlock / 2 && length < runs) {
          for (int64_t i = 0; i < length; ++i)
            load_run<Format>(from + i * stride, step, runs, to + i, length);
        } else {
          for (int64_t i = 0; i < runs; ++i)
            load_run<Format>(from + i * step, stride, length, to + i * length, 1);
        }
      });
}

template <class Format>
void store(const Walker& walker, std::byte* memory, int64_t first, int64_t count,
           const std::byte* lanes) {
  const int64_t stride = walker.stride();
  walker.for_each_run(first, count, [&](int64_t done, int64_t offset, int64_t length) {
    const auto* from = reinterpret_cast<const typename Format::Lane*>(lanes) + done;
    auto* to = reinterpret_cast<typename Format::Stored*>(memory) + offset;
    if (stride == 1) {
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) to[i] = Format::narrow(from[i]);
    } else {
      for (int64_t i = 0; i < length; ++i) to[i * stride] = Format::narrow(from[i]);
    }
  });
}

void load_positions(const Walker& walker, const std::byte* /*memory*/, int64_t first, int64_t count,
                    std::byte* lanes) {
  const int64_t stride = walker.stride();
  walker.for_each_run(first, count, [&](int64_t done, int64_t offset, int64_t length) {
    auto* to = reinterpret_cast<int64_t*>(lanes) + done;
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) to[i] = offset + i * stride;
  });
}

template <class Lane>
void spread(const std::byte* lanes, int64_t rows, int64_t columns, std::byte* out) {
  const hwy::HWY_NAMESPACE::ScalableTag<Lane> d;
  for (int64_t row = 0; row < rows; ++row) {
    const auto value = Set(d, reinterpret_cast<const Lane*>(lanes)[row]);
    Lane* to = reinterpret_cast<Lane*>(out) + row * columns;
    for (int64_t i = 0; i < columns; i += MaxLanes(d)) StoreU(value, d, to + i);
  }
}

template <class Integer>
LoadLoop* load_integers(bool whole) {
  return whole ? load<Plain<Integer, int64_t>> : load<Plain<Integer, float>>;
}

LoadLoop* find_load_loop(DType dtype, bool whole) {
  switch (dtype) {
    case DType::Bool: return load<Boolean>;
    case DType::U8: return load_integers<uint8_t>(whole);
    case DType::I8: return load_integers<int8_t>(whole);
    case DType::I32: return load_integers<int32_t>(whole);
    case DType::I64: return load_integers<int64_t>(whole);
    case DType::F16: return load<Half>;
    case DType::BF16: return load<Brain>;
    case DType::F32: break;
  }
  return load<Plain<float, float>>;
}

LoadLoop* find_load_totals_loop(bool whole) {
  return whole ? load_integers<int64_t>(true) : load<Plain<double, float>>;
}

LoadLoop* find_load_positions_loop() { return load_positions; }

StoreLoop* find_store_loop(DType dtype, bool whole) {
  switch (dtype) {
    case DType::Bool: return store<Boolean>;
    case DType::U8:
    case DType::I8: return whole ? store<Plain<uint8_t, int64_t>> : store<Byte>;
    case DType::I32: return store<Plain<int32_t, int64_t>>;
    case DType::I64: return store<Plain<int64_t, int64_t>>;
    case DType::F16: return store<Half>;
    case DType::BF16: return store<Brain>;
    case DType::F32: break;
  }
  return store<Plain<float, float>>;
}

SpreadLoop* find_spread_loop(bool whole) { return whole ? spread<int64_t> : spread<float>; }

}  // namespace
}  // namespace impel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impel::cpu {

HWY_EXPORT(find_load_loop);
HWY_EXPORT(find_load_totals_loop);
HWY_EXPORT(find_load_positions_loop);
HWY_EXPORT(find_store_loop);
HWY_EXPORT(find_spread_loop);

LoadLoop* load_loop(DType dtype, bool whole) {
  return HWY_DYNAMIC_DISPATCH(find_load_loop)(dtype, whole);
}

LoadLoop* load_totals_loop(bool whole) {
  return HWY_DYNAMIC_DISPATCH(find_load_totals_loop)(whole);
}

LoadLoop* load_positions_loop() { return HWY_DYNAMIC_DISPATCH(find_load_positions_loop)(); }

StoreLoop* store_loop(DType dtype, bool whole) {
  return HWY_DYNAMIC_DISPATCH(find_store_loop)(dtype, whole);
}

SpreadLoop* spread_loop(bool whole) { return HWY_DYNAMIC_DISPATCH(find_spread_loop)(whole); }

}  // namespace impel::cpu
#endif
