#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "base/threads.h"

namespace impel {
namespace {

TEST(Tasks, EachIsDoneOnceThoughAWorkerIsHeldUp) {
  for (const int64_t tasks : {0, 2, 3, 4, 50, 7}) {
    std::vector<std::atomic<int>> visits(tasks);
    std::atomic<int64_t> done = 0;
    parallel(3, [&](Worker worker) {
      // The others must then take over all its share.
      while (worker.index == 1 && tasks > 3 && done < tasks) std::this_thread::yield();
      worker.for_tasks(tasks, [&](int64_t task) {
        ++visits[task];
        ++done;
      });
    });
    EXPECT_THAT(std::vector<int>(visits.begin(), visits.end()), testing::Each(1));
  }
}

}  // namespace
}  // namespace impel
