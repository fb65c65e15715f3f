// Which instruction sets Highway compiles for. Include it before any Highway header.
// Each target is another pass over every SIMD file, so only those that earn it are kept.
#pragma once

#if defined(__aarch64__)
// Every 64-bit Arm has NEON, so it is the only target there. SVE's vectors have no size at compile
// time, which rules out the arrays of accumulators that the kernels are made of.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#else
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SCALAR))
#endif

// The portable target has one lane, whatever the compiler and the version of Highway.
#define HWY_BROKEN_EMU128 1
