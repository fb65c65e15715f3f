#include "runtime/exchanges.h"

#include <algorithm>

namespace impel::runtime {

Exchanges::~Exchanges() {
  for (const Started& each : std::span(started_).subspan(ended_)) each.team->abandon();
}

void Exchanges::start(const compiler::Launch& launch, Buffers buffers) {
  std::vector<Transfer> transfers;
  for (size_t i = 0; i < launch.inputs.size(); ++i) {
    const compiler::Operand& from = launch.inputs[i];
    const compiler::Operand& to = launch.outputs[i];
    const int64_t count = std::min(from.shape().elements(), to.shape().elements());
    if (count == 0) continue;
    transfers.push_back({std::get<ir::CollectiveAttrs>(launch.attrs).exchange, from.dtype,
                         address_of(from, buffers), address_of(to, buffers), count});
  }
  Team& team = team_of(launch.attrs);
  const auto now = Team::Clock::now();
  started_.push_back({&team, team.start(transfers), now});
}

void Exchanges::wait() {
  const Started& oldest = started_.at(ended_);
  const std::chrono::duration<double> took = oldest.team->wait(oldest.ticket) - oldest.time;
  if (!seconds_.empty()) seconds_[ended_] = took.count();
  ++ended_;
}

}  // namespace impel::runtime
