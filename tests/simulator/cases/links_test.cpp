// What the runtime asks of NCCL for a rank that is alone.
#include "distributed/group_state.h"
#include "impel/compile.h"
#include "impel/distributed.h"
#include "impel/ops.h"
#include "simulator/cases/fixture.h"
#include "support/compare.h"
#include "tensor/collectives.h"

namespace impel::test {
namespace {

using simulator::counters;
using simulator::knobs;
using testing::HasSubstr;

using OneRank = OnSimulator;

// It has no kernel, so nothing is compiled.
Compiled<Tensors> sum_of_two(const ProcessGroup& group) {
  return compile(
      [group](const Tensor& a, const Tensor& b) {
        return detail::collective({ir::Exchange::AllReduce, detail::GroupState::of(group).team},
                                  {a, b});
      },
      {.device = Device::cuda()});
}

Tensors two_arrays() {
  return {Tensor(std::vector<float>{1, 2}, {2}), Tensor(std::vector<int32_t>{3}, {1})};
}

TEST_F(OneRank, HasOneCommunicatorFromItsFirstRunUntilItsEnd) {
  const Tensors x = two_arrays();
  {
    const ProcessGroup group;
    const auto first = sum_of_two(group);
    EXPECT_EQ(first.plan({x[0].type(), x[1].type()}).launches, 2);
    EXPECT_EQ(counters().communicators, 0);
    EXPECT_TRUE(all_close(first(x[0], x[1]), x));
    std::ignore = sum_of_two(group)(x[0], x[1]);  // It is still queued at the end.
    EXPECT_EQ(counters().communicators, 1);
    EXPECT_EQ(counters().collectives, 2);
  }
  EXPECT_EQ(counters().communicators, 0);
  EXPECT_EQ(counters().aborts, 0);
}

TEST_F(OneRank, CopiesWithoutNccl) {
  knobs().has_nccl = false;
  const Tensors x = two_arrays();
  EXPECT_TRUE(all_close(sum_of_two({})(x[0], x[1]), x));
  EXPECT_EQ(counters().collectives, 0);
  EXPECT_THAT(fallbacks(Device::cuda()),
              testing::Contains(testing::Field(&Fallback::reason, HasSubstr("libnccl.so.2"))));
}

TEST_F(OneRank, OfSeveralThatAreAbsentIsOnlyPlanned) {
  const Tensors x = two_arrays();
  const auto sum = sum_of_two(detail::absent_group(8));
  EXPECT_EQ(sum.plan({x[0].type(), x[1].type()}).launches, 2);
  EXPECT_THAT([&] { return sum(x[0], x[1]); },
              testing::ThrowsMessage<Error>(HasSubstr("can only be planned")));
  EXPECT_EQ(counters().communicators, 0);
}

[[noreturn]] void lose_a_rank() {
  const Tensors x = two_arrays();
  const auto sum = sum_of_two({});
  const Tensors sums = sum(x[0], x[1]);
  knobs().loses_a_rank = true;
  try {
    std::ignore = values_of(sums[0]);
  } catch (const RunError& error) {
    std::cerr << error.what();
  }
  std::_Exit(static_cast<int>(counters().aborts));
}

// In a process of its own, since the device is of no use afterwards.
TEST(OneRankDeathTest, AnErrorOfNcclEndsAWait) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(lose_a_rank(), testing::ExitedWithCode(1),
              "cuda:0: an exchange with the other ranks failed: remote process exited");
}

}  // namespace
}  // namespace impel::test
