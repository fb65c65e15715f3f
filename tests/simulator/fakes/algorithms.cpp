#include "simulator/fakes/algorithms.h"

#include <cstring>

#include "simulator/fakes/memory.h"

namespace impel::simulator {

int algorithms_within(int64_t workspace_bytes) {
  int count = 0;
  while (count < kAlgorithms && workspace_of(count) <= workspace_bytes) ++count;
  return count;
}

void submit_library_call(cudaStream_t stream, Work work, int algorithm, void* workspace) {
  require(0 <= algorithm && algorithm < kAlgorithms, "there is no algorithm {}", algorithm);
  if (algorithm == knobs().declining) return answer(cudaErrorNotSupported);
  if (const int64_t bytes = workspace_of(algorithm); bytes > 0) {
    require_on_device("the workspace", workspace, bytes, 256);
    work.addresses.push_back(workspace);
    work.accesses.emplace_back(workspace, bytes, true);
    // Before and after, so that it shows if an input or an output shares these bytes.
    work.run = [=, run = std::move(work.run)] {
      std::memset(workspace, kDirt, bytes);
      run();
      std::memset(workspace, kDirt, bytes);
    };
  }
  work.computes = true;
  work.seconds = knobs().algorithm_seconds[algorithm];
  submit(stream, std::move(work));
  tally().last_algorithm = algorithm;
  if (!is_capturing(stream)) ++tally().library_calls;
}

}  // namespace impel::simulator
