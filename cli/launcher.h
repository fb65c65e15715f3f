#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace impel::cli {

/// Stands for an argument ":", which mpirun would take for the start of another program.
inline constexpr std::string_view kShieldedColon = "\x1f:";

/// Has mpirun start this program `count` times on this machine, each with `arguments`, and gives
/// the exit status. SIGINT and SIGTERM ask the ranks to save and stop.
[[nodiscard]] int run_as_ranks(int count, const std::vector<std::string>& arguments);

}  // namespace impel::cli
