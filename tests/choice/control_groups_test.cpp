#include "base/control_groups.h"

#include <gmock/gmock.h>

#include <sstream>

namespace impel::test {
namespace {

using testing::ElementsAre;

auto groups_in(const char* text, std::string_view controller) {
  std::istringstream list(text);
  return control_groups(list, controller);
}

TEST(ControlGroups, AreFollowedDownFromTheRootInEitherVersion) {
  EXPECT_THAT(groups_in("0::/a/b\n", "cpu"),
              ElementsAre("/sys/fs/cgroup", "/sys/fs/cgroup/a", "/sys/fs/cgroup/a/b"));
  const char* first = "4:memory:/job\n3:cpuset:/other\n2:cpu,cpuacct:/a\n";
  EXPECT_THAT(groups_in(first, "cpu"), ElementsAre("/sys/fs/cgroup/cpu", "/sys/fs/cgroup/cpu/a"));
  EXPECT_THAT(groups_in(first, "memory"),
              ElementsAre("/sys/fs/cgroup/memory", "/sys/fs/cgroup/memory/job"));
}

}  // namespace
}  // namespace impel::test
