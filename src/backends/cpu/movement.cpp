// Padding, concatenation and putting: all copy dense parts into windows of the result.
#include <cstring>

#include "backends/cpu/kernel.h"
#include "backends/cpu/walker.h"
#include "base/threads.h"

namespace impel::cpu {
namespace {

template <class T>
void copy_share(const T* part, int64_t elements, const Walker& window, T* out, Worker worker) {
  const Range mine = worker.share(elements);
  window.for_each_run(mine.begin, mine.size(), [&](int64_t done, int64_t offset, int64_t length) {
    const T* from = part + mine.begin + done;
    if (window.stride() == 1) {
      std::memcpy(out + offset, from, length * sizeof(T));
    } else {
      for (int64_t i = 0; i < length; ++i) out[offset + i * window.stride()] = from[i];
    }
  });
}

Kernel copy_into_windows(const Launch& launch, const std::vector<Walker>& windows,
                         std::optional<Number> fill, int most_threads) {
  const Operand& output = launch.outputs[0];
  const int threads = threads_worth(output.shape().elements() / 4, most_threads);
  return with_bits_of(output.dtype, [&]<class T>(T background) -> Kernel {
    if (fill) write_element(output.dtype, reinterpret_cast<std::byte*>(&background), 0, *fill);
    return {.run = [=, &launch, &output](Buffers buffers, std::byte*) {
      T* out = data_of<T>(output, buffers);
      parallel(threads, [&](Worker worker) {
        if (fill) {
          const Range mine = worker.share(output.shape().elements());
#pragma omp simd
          for (int64_t i = mine.begin; i < mine.end; ++i) out[i] = background;
          worker.barrier();
        }
        for (size_t i = 0; i < windows.size(); ++i) {
          const Operand& part = launch.inputs[i];
          copy_share(data_of<T>(part, buffers), part.shape().elements(), windows[i], out, worker);
        }
      });
    }};
  });
}

}  // namespace

Kernel prepare_pad(const Launch& launch, int threads) {
  const auto& pad = std::get<ir::WindowAttrs>(launch.attrs);
  const Walker window(
      launch.outputs[0].layout.window(launch.inputs[0].shape(), pad.start, pad.step));
  return copy_into_windows(launch, {window}, pad.fill, threads);
}

Kernel prepare_concat(const Launch& launch, int threads) {
  const int axis = std::get<ir::AxisAttrs>(launch.attrs).axis;
  const ir::Layout& whole = launch.outputs[0].layout;
  std::vector<Walker> windows;
  Dims start(whole.shape.rank(), 0);
  for (const Operand& part : launch.inputs) {
    windows.emplace_back(whole.window(part.shape(), start, Dims(start.size(), 1)));
    start[axis] += part.shape()[axis];
  }
  return copy_into_windows(launch, windows, std::nullopt, threads);
}

Kernel prepare_put(const Launch& launch, int /*threads*/) {
  const Operand& output = launch.outputs[0];
  const int64_t rows = output.shape()[0];
  const int64_t length = output.shape()[1];
  const int64_t entry = launch.inputs[1].shape().elements() / rows * size_of(output.dtype);
  return {.run = [=, &launch](Buffers buffers, std::byte*) {
    const std::byte* const old = runtime::address_of(launch.inputs[0], buffers);
    const std::byte* const entries = runtime::address_of(launch.inputs[1], buffers);
    const int32_t* const places = data_of<int32_t>(launch.inputs[2], buffers);
    std::byte* const out = runtime::address_of(launch.outputs[0], buffers);
    if (out != old) std::memcpy(out, old, rows * length * entry);
    for (int64_t row = 0; row < rows; ++row) {
      if (places[row] < 0 || places[row] >= length) continue;
      std::memcpy(out + (row * length + places[row]) * entry, entries + row * entry, entry);
    }
  }};
}

}  // namespace impel::cpu
