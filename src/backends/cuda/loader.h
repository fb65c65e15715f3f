// Finds NVIDIA's libraries, and loads each at its first use. The module is linked to none of them,
// so it loads wherever they are, and can say which is missing.
#pragma once
#include <string>

namespace impel::cuda {

/// A function of the library that its name's prefix belongs to.
[[nodiscard]] void* find_function(const char* name);

/// One line that changes when cuDNN, cuBLASLt or NVRTC does. It loads none of their large parts.
/// Throws, with the cure, if one is missing or of a wrong version.
[[nodiscard]] std::string describe_libraries();

/// For `dlsym`, with the libraries that cuDNN will itself ask for already loaded.
[[nodiscard]] void* load_cudnn();

/// Throws, with the cure, if it is missing. Only collectives need it.
void load_nccl();

}  // namespace impel::cuda

/// Stands for `function`, which is looked up once.
#define IMPEL_IMPORT(function)                                            \
  ([] {                                                                   \
    static void* const address = ::impel::cuda::find_function(#function); \
    return reinterpret_cast<decltype(&(function))>(address);              \
  }())

/// Calls `function`, and gives its status to the `check` for that type.
#define IMPEL_CALL(function, ...) check(IMPEL_IMPORT(function)(__VA_ARGS__), #function)
