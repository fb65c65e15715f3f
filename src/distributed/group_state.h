// What lies behind a ProcessGroup.
#pragma once
#include <functional>
#include <map>

#include "impel/distributed.h"
#include "runtime/team.h"

namespace impel::detail {

struct GroupState {
  [[nodiscard]] static GroupState& of(const ProcessGroup& group) { return *group.state_; }
  [[nodiscard]] static ProcessGroup wrap(GroupState state);

  /// As `Team::split`, but each is made only once.
  [[nodiscard]] runtime::TeamPtr part(int stride, int count);

  runtime::TeamPtr team;
  int local_rank = 0;
  int local_size = 1;
  int cores = 0;  ///< 0 for all that the process may use.
  std::function<void(int status)> abort;
  std::function<void(double seconds)> set_timeout;
  std::map<std::pair<int, int>, runtime::TeamPtr> parts;
};

[[nodiscard]] inline runtime::Team& team_of(const ProcessGroup& group) {
  return *GroupState::of(group).team;
}

/// The first of `size` ranks, for planning.
[[nodiscard]] ProcessGroup absent_group(int size);

}  // namespace impel::detail
