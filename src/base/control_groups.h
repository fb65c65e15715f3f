#pragma once
#include <filesystem>
#include <istream>
#include <vector>

namespace impel {

/// The folders of a process's control groups and of those above them, any of which may set a limit
/// for `controller`. The `list` is as /proc/self/cgroup has it, in either version.
[[nodiscard]] std::vector<std::filesystem::path> control_groups(std::istream& list,
                                                                std::string_view controller);

}  // namespace impel
