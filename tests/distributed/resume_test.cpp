#include "distributed/jobs.h"
#include "distributed/ranks.h"
#include "formats/pieces.h"
#include "impel/ops.h"

namespace impel::test {
namespace {

using testing::HasSubstr;

class Resuming : public Ranks {
 protected:
  [[nodiscard]] SmallJob job_in(const char* name, const Parallelism& parallel) const {
    SmallJob job("gpt", "adamw");
    job.options.steps = 7;
    job.options.keep_best = true;
    job.options.parallel = parallel;
    job.options.checkpoint = {.folder = shared / name, .resume = true};
    return job;
  }

  // Only the last rank is asked to stop, in the second epoch.
  void stop_early(const char* name, const Parallelism& parallel) const {
    SmallJob job = job_in(name, parallel);
    const bool is_last = parallel.group.rank() == parallel.group.size() - 1;
    job.options.cancelled = [&] { return is_last && job.losses.size() == 5; };
    const TrainResult result = job.train();
    EXPECT_EQ(result.ending, Ending::Cancelled);
    EXPECT_EQ(result.steps, 5);
  }

  [[nodiscard]] Parallelism widest() const {
    return {world, Sharding::Weights, size % 2 == 0 ? 2 : 1};
  }
};

TEST_F(Resuming, GivesTheSameBitsOnTheSameRanksAndTheSameLossesOnOthers) {
  const TrainResult want = job_in("unbroken", widest()).train();
  stop_early("broken", widest());
  if (rank == 0) {
    EXPECT_EQ(std::ssize(list_folder(shared / "broken/resume")), size + 1);
    for (const char* copy : {"alone", "other"}) {
      std::filesystem::copy(shared / "broken", shared / copy,
                            std::filesystem::copy_options::recursive);
    }
  }

  // The sharding is the saved run's, unless it is given.
  const TrainResult got = job_in("broken", {world, {}, widest().tensor_parallel}).train();
  EXPECT_EQ(got.plan.sharding, Sharding::Weights);
  EXPECT_EQ(got.history, want.history);
  EXPECT_EQ(gap(load_resume_state(shared / "broken")->tensors,
                load_resume_state(shared / "unbroken")->tensors),
            0);
  EXPECT_EQ(contents_of(shared / "broken/model.safetensors"),
            contents_of(shared / "unbroken/model.safetensors"));

  const auto expect_close = [&](const TrainResult& result) {
    EXPECT_EQ(result.plan.steps_done, 5);
    EXPECT_NEAR(result.train_loss, want.train_loss, 1e-4);
    EXPECT_NEAR(result.history.back().validation->loss, want.history.back().validation->loss, 1e-4);
  };
  expect_close(job_in("other", {world, Sharding::Optimizer}).train());
  if (rank == 0) expect_close(job_in("alone", {}).train());
}

TEST_F(Resuming, NeedsEveryRanksFileAndSweepsUpThoseNeverCommitted) {
  const std::string name = "rank " + std::to_string(rank);
  CheckpointWriter(shared, world).save_state({{{name, full({3}, rank)}}});
  world.barrier();
  EXPECT_EQ(std::ssize(load_resume_state(shared)->tensors), size);
  world.barrier();
  if (rank > 0 || size == 1) return;

  const Path stray = put("resume/state-000002-rank-1.safetensors", "half a file");
  EXPECT_EQ(std::ssize(load_resume_state(shared)->tensors), size);
  std::ignore = CheckpointWriter(shared);
  EXPECT_FALSE(path_exists(stray));
  const Path second = shared / "resume/state-000001-rank-1.safetensors";
  put(second, corrupted(contents_of(second), 1));
  EXPECT_THAT(error_of([&] { return load_resume_state(shared); }), names(second, "is damaged"));
  remove_file(second);
  EXPECT_THAT(error_of([&] { return load_resume_state(shared); }), names(second, "is missing"));
}

TEST_F(Resuming, RefusesAFolderThatTheRanksDoNotShare) {
  if (size == 1) GTEST_SKIP() << "it takes several ranks";
  EXPECT_THAT(error_of([&] { return CheckpointWriter(folder, world); }),
              HasSubstr("rank 1 does not see the folder"));
}

TEST(Pieces, AreJoinedOnlyIfTheyCoverTheWholeOnce) {
  const auto file_of = [](const std::vector<float>& values, int64_t hand, int64_t first) {
    TensorFile file{{{"w", Tensor(values, {std::ssize(values)})}}};
    describe_pieces({{"w", {{3, 2}, 1, 2, hand, first}}}, file);
    return file;
  };
  const auto join = [](const std::vector<TensorFile>& files) { return join_pieces(files, "run"); };
  // The second column is in two shards, of which the last is padded.
  const TensorFile left = file_of({1, 3, 5}, 0, 0);
  const TensorFile top = file_of({2, 4}, 1, 0);
  const TensorFile bottom = file_of({6, 0}, 1, 2);
  EXPECT_THAT(join({bottom, left, top}).tensors["w"].to_vector(),
              testing::ElementsAre(1, 2, 3, 4, 5, 6));
  const auto misfit = HasSubstr("run: is damaged: the pieces of 'w' do not fit");
  EXPECT_THAT(error_of([&] { return join({left, top}); }), misfit);
  EXPECT_THAT(error_of([&] { return join({left, top, top, bottom}); }), misfit);
  EXPECT_THAT(error_of([&] { return join({left, top, bottom, bottom}); }), misfit);
  EXPECT_THAT(error_of([&] { return join({file_of({1}, 2, 0)}); }), HasSubstr("outside"));
}

}  // namespace
}  // namespace impel::test
