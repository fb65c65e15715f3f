// The program as several processes: starting them, and all that can go wrong with one.
#include <fmt/core.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "cli/program.h"

namespace impel::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kMpirun =
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca plm isolated -q";

std::string file_in(const Path& process, const char* name) {
  std::ifstream file(process / name, std::ios::binary);
  std::string text;
  std::getline(file, text, '\x01');
  return text;
}

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

class OnRanks : public Program {
 protected:
  void SetUp() override {
    Program::SetUp();
    // Open MPI does not free all that it takes.
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1);
    if (!path_exists(Path(IMPEL_PROGRAM).replace_filename("libimpel_mpi.so"))) {
      GTEST_SKIP() << "this build has no MPI";
    }
  }
  void TearDown() override {
    unsetenv("ASAN_OPTIONS");
    Program::TearDown();
  }

  // The data's whole path tells this test's processes from all others.
  [[nodiscard]] std::string train(const std::string& more) const {
    return fmt::format("train mlp --data {} --device cpu --threads 1 {}",
                       (folder / "data").string(), more);
  }

  [[nodiscard]] std::vector<pid_t> processes(const std::string& variable = "") const {
    std::vector<pid_t> found;
    for (const Path& process : list_folder("/proc")) {
      if (file_in(process, "cmdline").find(folder.string()) != std::string::npos &&
          file_in(process, "environ").find(variable) != std::string::npos) {
        found.push_back(std::stoi(process.filename()));
      }
    }
    return found;
  }

  void expect_none_left() const {
    for (int i = 0; i < 100 && !processes().empty(); ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    EXPECT_THAT(processes(), IsEmpty());
  }

  Outcome after_signal_to_rank_1(int signal, const std::string& flags) const {
    Process job(folder, train("--ranks 2 --epochs 100000 --out run " + flags));
    EXPECT_TRUE(job.wait_for_file(folder / "run/model.safetensors"));
    for (const pid_t rank : processes("OMPI_COMM_WORLD_RANK=1")) kill(rank, signal);
    Outcome outcome = job.finish();
    expect_none_left();
    return outcome;
  }
};

TEST_F(OnRanks, MpirunNeedsNoFlagAndOnlyOneRankSpeaks) {
  const auto alone = nlohmann::json::parse(succeed(train("--epochs 2 --out alone --json")));
  const Outcome outcome =
      run(train("--epochs 2 --json"), {.before = fmt::format("{} -n 3", kMpirun)});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto spread = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(spread["ranks"], 3);
  EXPECT_NEAR(spread["train_loss"], alone["train_loss"], 1e-4);
  EXPECT_EQ(spread["val"]["samples"], 40);
  EXPECT_EQ(occurrences(outcome.err, "epoch 2/2"), 1);
  EXPECT_EQ(list_folder(folder / "runs").size(), 1);
  const auto again = nlohmann::json::parse(succeed("eval runs/mlp-1 --data data --json"));
  EXPECT_NEAR(again["loss"], spread["val"]["loss"], 1e-6);
}

TEST_F(OnRanks, CtrlCSavesAndAFullDiskOnOneRankLosesNothing) {
  const std::string flags = "--ranks 2 --shard weights --epochs 100000 --out run --resume";
  Process job(folder, train(flags));
  ASSERT_TRUE(job.wait_for("epoch 1/"));
  job.send(SIGINT);
  const Outcome stopped = job.finish();
  EXPECT_EQ(stopped.status, 130);
  EXPECT_THAT(stopped.err, HasSubstr("stopped and saved at step"));

  const auto before = files_in(folder / "run");
  // Shared memory is a file too, so these ranks keep to the loopback interface.
  const Outcome full =
      run(fmt::format("{0} : -n 1 prlimit --fsize=30000 impel {0}", train(flags)),
          {.before = fmt::format(
               "env PMIX_MCA_gds=hash {} --mca btl self,tcp --mca btl_tcp_if_include lo -n 1",
               kMpirun)});
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, AllOf(HasSubstr("impel: rank 1: "), HasSubstr("File too large")));
  expect_none_left();
  EXPECT_THAT(files_in(folder / "run"), testing::IsSupersetOf(before));
}

TEST_F(OnRanks, CtrlCBeforeTheRanksExistIsNotLost) {
  Process job(folder, train("--ranks 2 --epochs 100000 --out run"));
  while (job.running() && processes("HWLOC_COMPONENTS").empty()) std::this_thread::yield();
  job.send(SIGINT);
  EXPECT_THAT(job.finish().status, testing::AnyOf(130, -SIGINT));
  expect_none_left();
}

TEST_F(OnRanks, AKilledRankEndsThemAll) {
  const Outcome outcome = after_signal_to_rank_1(SIGKILL, "");
  EXPECT_EQ(outcome.status, 137);
  EXPECT_THAT(outcome.err, HasSubstr("a rank was ended by signal 9"));
}

TEST_F(OnRanks, AFrozenRankIsNamedAndEndsThemAll) {
  const Outcome outcome = after_signal_to_rank_1(SIGSTOP, "--timeout 3");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("impel: no answer from rank 1 for 3 s"));
}

TEST_F(OnRanks, OtherFlagsOnOneRankAreNamedOnce) {
  const Outcome outcome = run(train("--out run : -n 1 impel ") + train("--out run --lr 0.5"),
                              {.before = fmt::format("{} -n 1", kMpirun)});
  EXPECT_THAT(outcome, refused("rank 1 was given another job: the learning rate (--lr) is 0.5"));
  EXPECT_FALSE(path_exists(folder / "run"));
}

TEST_F(OnRanks, MergingOnOneRankAloneIsRefused) {
  std::string text;
  for (int i = 0; i < 300; ++i) text += fmt::format("word {} ", i);
  put("a.txt", text);
  const std::string flags = " --data a.txt --max-length 8 --steps 1 --device cpu --threads 1";
  succeed("train gpt2 --layers 1 --width 8 --heads 1 --vocabulary 400 --out base" + flags);
  const std::string job = "train base --lora 2 --out run" + flags;
  const Outcome outcome = run(fmt::format("{0} : -n 1 impel {0} --merge", job),
                              {.before = fmt::format("{} -n 1", kMpirun)});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("rank 1 was given another job: --merge is given"));
}

TEST_F(OnRanks, ALauncherThatMpiCannotJoinIsAnErrorAndNotManyRuns) {
  put("modules/libimpel_mpi.so", "no library");
  const std::string launched = "env SLURM_STEP_NUM_TASKS=2 OMPI_MCA_ess_singleton_isolated=1";
  EXPECT_THAT(run(train("--out run"), {.before = launched + " IMPEL_MODULE_PATH=modules"}),
              refused("one of 2 processes that a launcher started, but cannot reach the others"));
  EXPECT_THAT(run(train("--out run"), {.before = launched}),
              refused("a launcher started 2 processes, but MPI finds 1"));
  EXPECT_FALSE(path_exists(folder / "run"));
}

TEST_F(OnRanks, RefusesWhatCannotBeStarted) {
  EXPECT_THAT(run(train("--ranks 0")), refused("--ranks must be at least 1"));
  EXPECT_THAT(run(train("--gpus 2")), refused("--gpus cannot be used with --device cpu"));
  EXPECT_THAT(run("train mlp --data data --gpus 99"), refused("cuda"));
  EXPECT_THAT(run(train("--shard all")), refused("is not none, optimizer, gradients or weights"));
  EXPECT_THAT(run(train("--timeout 0")), refused("positive number of seconds"));
  EXPECT_THAT(run(train("--ranks 2"), {.before = "env PATH=/nowhere"}), refused("mpirun"));
}

}  // namespace
}  // namespace impel::test
