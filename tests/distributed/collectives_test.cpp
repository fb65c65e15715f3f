#include "distributed/group_state.h"
#include "distributed/ranks.h"
#include "impel/compile.h"
#include "impel/gradient.h"
#include "impel/ops.h"
#include "jobs/agreement.h"
#include "tensor/division.h"

namespace impel::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

using Collectives = Ranks;

// Whole numbers that differ by rank, so that every sum is exact.
Tensor numbers(int64_t count, int rank, DType dtype = DType::F32) {
  return cast(remainder(arange(count), 7) + rank, dtype);
}

Tensor total(int64_t count, int ranks) {
  return remainder(arange(count), 7) * ranks + ranks * (ranks - 1) / 2;
}

TEST_F(Collectives, SumEveryTypeThatCanBeSummed) {
  using enum DType;
  for (const DType dtype : {F32, BF16, F16, I32, I64}) {
    const Tensor sum = world.all_reduce(numbers(37, rank, dtype));
    EXPECT_EQ(sum.dtype(), dtype);
    EXPECT_EQ(sum.to_vector(), total(37, size).to_vector());
  }
  EXPECT_THAT(error_of([&] { return world.all_reduce(zeros({2}, Bool)); }), HasSubstr("not bool"));
}

TEST_F(Collectives, TakeTensorsThatTravelInSeveralPieces) {
  constexpr int64_t kPart = 600'001;
  const Tensor x = numbers(kPart * size, rank);
  const Tensor want = cast(total(kPart * size, size), DType::F32);
  const auto equal = [](const Tensor& a, const Tensor& b) { return bytes_of(a) == bytes_of(b); };
  EXPECT_TRUE(equal(world.all_reduce(x), want));
  EXPECT_TRUE(equal(world.reduce_scatter(x), split(want, size, 0)[rank]));
  EXPECT_TRUE(equal(world.all_gather(split(want, size, 0)[rank]), want));
  EXPECT_TRUE(equal(world.broadcast(x), numbers(kPart * size, 0)));
}

TEST_F(Collectives, KeepTheOtherAxesAndTakeViewsAndEmptyTensors) {
  const Tensor rows = transpose(reshape(numbers(6 * size, rank), {3, 2 * size}));
  EXPECT_EQ(
      world.reduce_scatter(rows).to_vector(),
      split(transpose(reshape(total(6 * size, size), {3, 2 * size})), size, 0)[rank].to_vector());
  EXPECT_EQ(world.all_gather(rows).shape(), Shape({2 * size * size, 3}));
  EXPECT_EQ(world.all_gather(scalar(rank)).to_vector(), arange(size).to_vector());
  EXPECT_TRUE(world.all_reduce(zeros({0, 3})).to_vector().empty());
  EXPECT_THAT(error_of([&] { return world.reduce_scatter(scalar(1.0)); }), HasSubstr("first axis"));
}

// Each rank's objective weighs the result by its own number, from 1.
TEST_F(Collectives, GiveTheGradientsOfAllTheObjectivesTogether) {
  const auto gradient = [&](Tensor (ProcessGroup::*op)(const Tensor&) const) {
    const auto objective = [&](const Tensor& x) { return sum((world.*op)(x)) * (rank + 1); };
    return value_and_grad(objective)(ones({size})).grads[0].to_vector();
  };
  const auto weights = static_cast<float>(size * (size + 1)) / 2;
  EXPECT_THAT(gradient(&ProcessGroup::all_reduce), Each(weights));
  EXPECT_THAT(gradient(&ProcessGroup::all_gather), Each(weights));
  EXPECT_THAT(gradient(&ProcessGroup::broadcast), Each(rank == 0 ? weights : 0));
  EXPECT_EQ(gradient(&ProcessGroup::reduce_scatter), (arange(size) + 1).to_vector());
}

TEST_F(Collectives, UpdateAVariableThatOthersStillRead) {
  Variable state(numbers(1000, rank));
  const auto step = compile([&] {
    const Tensor old = state;
    state.assign(world.all_reduce(old));
    return old * 2;
  });
  EXPECT_EQ(step().to_vector(), (numbers(1000, rank) * 2).to_vector());
  EXPECT_EQ(step().to_vector(), (total(1000, size) * 2).to_vector());
}

TEST_F(Collectives, ExchangeTextsOfAnyLength) {
  const std::vector<std::string> texts = world.exchange(std::string(3 * rank, 'a'));
  ASSERT_EQ(std::ssize(texts), size);
  for (int other = 0; other < size; ++other) EXPECT_EQ(texts[other], std::string(3 * other, 'a'));
  EXPECT_TRUE(world.any(rank == size - 1));
  EXPECT_FALSE(world.any(false));
}

TEST_F(Collectives, ADividedVariableIsStillReadAndAssignedWhole) {
  const runtime::TeamPtr team = detail::GroupState::of(world).team;
  const Tensor first = reshape(cast(arange(5 * 36), DType::F32), {5, 36});
  for (const bool is_cut : {false, true}) {
    Variable variable(is_cut ? first : slice(first, 1, 0, 35));
    const Tensor before = variable;
    const auto doubled = compile([&] { return variable * 2; });
    const std::vector<float> want = doubled().to_vector();
    if (is_cut) detail::cut(variable, team, 1, 3);
    if (!is_cut) detail::shard(variable, team);
    EXPECT_LE(detail::held(variable).shape().elements(), before.elements() / size + 1);
    EXPECT_EQ(doubled().to_vector(), want);
    variable.assign(before + 1);
    detail::reunite(variable);
    EXPECT_EQ(variable.value().to_vector(), (before + 1).to_vector());
  }
}

TEST_F(Collectives, AnotherVersionIsNamedOnEveryRank) {
  if (size == 1) GTEST_SKIP() << "it takes several ranks";
  Facts facts{{"the seed", "0"}};
  agree(world, facts);
  if (rank == size - 1) facts["the version of Impel"] = "9.9";
  EXPECT_THAT(error_of([&] { agree(world, facts); }),
              AllOf(HasSubstr("rank " + std::to_string(size - 1)),
                    HasSubstr("the version of Impel is 9.9 there")));
}

}  // namespace
}  // namespace impel::test
