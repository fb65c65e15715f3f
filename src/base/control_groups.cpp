#include "base/control_groups.h"

#include <fmt/core.h>

namespace impel {

std::vector<std::filesystem::path> control_groups(std::istream& list, std::string_view controller) {
  std::vector<std::filesystem::path> groups;
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(list, number, ':') && std::getline(list, controllers, ':') &&
         std::getline(list, path)) {
    // The second version names no controller, and the first has a tree for each.
    if (controllers.empty()) {
      groups.emplace_back("/sys/fs/cgroup");
    } else if (fmt::format(",{},", controllers).find(fmt::format(",{},", controller)) !=
               std::string::npos) {
      groups.emplace_back(fmt::format("/sys/fs/cgroup/{}", controller));
    } else {
      continue;
    }
    for (const auto& part : std::filesystem::path(path).relative_path()) {
      groups.push_back(groups.back() / part);
    }
  }
  return groups;
}

}  // namespace impel
