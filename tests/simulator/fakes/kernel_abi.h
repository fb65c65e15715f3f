// What passes between the simulator and a kernel that was compiled as host code.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>

namespace impel::simulator {

// Declares the types here, and keeps their text for the kernels' side.
#define IMPEL_SHARE_WITH_KERNELS(...) \
  __VA_ARGS__ inline constexpr std::string_view kSharedTypes = #__VA_ARGS__;

// clang-format off
IMPEL_SHARE_WITH_KERNELS(
  struct Extent { unsigned x, y, z; };

  /// What the running thread sees.
  struct Host {
    Extent thread, group, threads, groups;
    void (*barrier)(int line);
    /// Waits for the lanes in `mask`, and gives the 32 values of the warp.
    const unsigned long long* (*exchange)(unsigned mask, unsigned long long value);
    /// It does not return.
    void (*misaligned)(unsigned line);
    /// Null unless the loads and stores are wanted.
    void (*access)(const void* address, long long bytes, bool written);
  };

  /// A kernel, exported under its name and "_entry". Each argument has one word.
  struct Entry {
    void (*run)(const unsigned long long* arguments);
    int count;
    const int* sizes;  ///< In bytes, but 0 for a pointer.
    int most_threads;
  };
)
// clang-format on

/// A "cubin" is this header and then a shared object.
struct ImageHeader {
  uint64_t dialect = 0;
  uint64_t checksum = 0;
  int64_t bytes = 0;
  int64_t architecture = 0;
};

/// Changes whenever `as_host_code` does.
[[nodiscard]] uint64_t dialect_version();

/// Whether the real NVRTC must accept each source too.
[[nodiscard]] bool checks_with_nvrtc();

/// CUDA C++ that needs no headers, as C++ that needs none.
[[nodiscard]] std::string as_host_code(const std::string& source);

/// The one that all kernels share.
[[nodiscard]] Host& host();

/// Runs every thread of every group to its end. Throws `Violation` for a fault.
void run_grid(const Entry& entry, const unsigned long long* arguments, int64_t groups, int threads);

}  // namespace impel::simulator
