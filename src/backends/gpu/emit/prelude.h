// Kernels are written once, in the C that OpenCL and CUDA share, behind a few macros.
#pragma once
#include <cstdint>
#include <span>
#include <string>

namespace impel::gpu {

enum class Dialect : uint8_t { OpenCL, Cuda };

/// The size of every group of threads, which kernels know as THREADS.
inline constexpr int kGroupThreads = 256;

/// A whole program, from the texts of kernels: each one's parameter list and body.
[[nodiscard]] std::string source_of(std::span<const std::string> texts, Dialect dialect);

/// What `source_of` calls the kernel at `position`.
[[nodiscard]] std::string kernel_name(size_t position);

}  // namespace impel::gpu
