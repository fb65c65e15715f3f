// What keeps a small request from taking much memory.
#include <gtest/gtest.h>

#include <future>

#include "base/machine.h"
#include "jobs/commands/serve/refusal.h"
#include "jobs/commands/serve/service.h"

namespace impel::serve {
namespace {

// It takes no memory, since it is never read.
Tensors sample_of(int64_t bytes) {
  return {Tensor::deferred({DType::U8, {1, bytes}}, [](std::span<std::byte>) { FAIL(); })};
}

int status_of(const std::function<void()>& action) try {
  action();
  return 200;
} catch (const Refusal& refusal) {
  return refusal.status;
}

TEST(DecodedSamples, AreBoundedForEachRequestAndForAllTogether) {
  const auto add_most = [](Inputs& inputs) {
    return status_of([&] { inputs.add(sample_of(kMostWaitingBytes)); });
  };
  {
    Inputs inputs;
    EXPECT_EQ(add_most(inputs), 200);
    EXPECT_EQ(status_of([&] { inputs.add(sample_of(1)); }), 413);
  }
  std::vector<Inputs> requests(3);
  EXPECT_EQ(add_most(requests[0]), 200);
  EXPECT_EQ(add_most(requests[1]), 200);
  EXPECT_EQ(add_most(requests[2]), 429);
  requests = std::vector<Inputs>(1);
  EXPECT_EQ(add_most(requests[0]), 200);
}

TEST(DecodingTurns, AreFewAtOnceAndAllCome) {
  std::atomic<int> inside = 0;
  std::atomic<int> turns = 0;
  const auto take_turns = [&] {
    for (int i = 0; i < 200; ++i, ++turns) {
      const DecodingTurn turn;
      EXPECT_LE(++inside, std::clamp(usable_cores(), 2, 8));
      std::this_thread::yield();
      --inside;
    }
  };
  std::vector<std::future<void>> threads(16);
  for (auto& thread : threads) thread = std::async(std::launch::async, take_turns);
  for (auto& thread : threads) thread.get();
  EXPECT_EQ(turns, 16 * 200);
}

}  // namespace
}  // namespace impel::serve
