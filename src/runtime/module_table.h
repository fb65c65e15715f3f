// All that passes between the core and a device module, a library that is loaded at run time. The
// module gets kernel text and plain numbers, and knows nothing of graphs.
#pragma once
#include <array>
#include <cstdint>

namespace impel::runtime {

/// Rises with any change to this file.
inline constexpr int kModuleVersion = 1;

/// The name of the module's one export, a `const ModuleTable`.
inline constexpr const char* kModuleSymbol = "impel_module";

struct DeviceFacts {
  std::array<char, 256> name{};
  int64_t memory_bytes = 0;
  int64_t largest_block = 0;
  int64_t compute_units = 0;
  bool is_cpu = false;
};

/// Null, or what went wrong, which lasts until the thread's next call.
using Problem = const char*;

/// Devices, blocks, programs and kernels are opaque. All but blocks last as long as the process.
/// A device's work is done in the order that it is given.
struct ModuleTable {
  int version;
  int (*count_devices)();
  /// Fails unless the device can run groups of `threads`.
  Problem (*open)(int index, int threads, void** device, DeviceFacts* facts);

  Problem (*allocate)(void* device, int64_t bytes, void** block);
  void (*release)(void* block);
  Problem (*upload)(void* device, void* block, const void* from, int64_t bytes);
  Problem (*download)(void* device, void* block, void* to, int64_t bytes);

  Problem (*compile)(void* device, const char* source, void** program);
  Problem (*find_kernel)(void* program, const char* name, void** kernel);
  /// The kernel's parameters are `number`, and then the blocks. Two threads must not launch one
  /// kernel at once.
  Problem (*launch)(void* device, void* kernel, int64_t number, void* const* blocks, int count,
                    int64_t groups, int threads);
};

}  // namespace impel::runtime
