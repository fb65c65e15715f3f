#pragma once

namespace impel::bench {

/// The GFLOP/s of `threads` threads that do nothing but multiply and add, for some milliseconds.
[[nodiscard]] double measure_peak_gflops(int threads);

}  // namespace impel::bench
