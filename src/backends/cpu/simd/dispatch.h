// Which of the compiled instruction sets the CPU kernels run on.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace impel::cpu {

/// Those of "avx512", "avx2", "neon" and "portable" that are compiled and run here, best first.
[[nodiscard]] std::vector<std::string> simd_targets();

/// The one in use.
[[nodiscard]] std::string simd_target();

/// Switches the whole process to `name`, or to the best target if it is empty. Meant for tests: no
/// kernel may be running, and workspace sizes obtained earlier no longer hold.
/// Throws `Error` if `name` is not among `simd_targets()`.
void use_simd_target(std::string_view name);

}  // namespace impel::cpu
