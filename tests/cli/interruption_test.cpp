// What happens to a run's folder when the run is killed, stopped, refused or short of disk.
#include <csignal>
#include <thread>

#include "cli/program.h"
#include "impel/checkpoint.h"

namespace impel::test {
namespace {

using testing::HasSubstr;

// Five steps an epoch, and the last weights are the ones saved.
const std::string kTrain = "train cnn --data data --batch-size 32 --keep last --out run";
const std::string kEndless = kTrain + " --steps 100000000";

class Interruption : public Program {
 protected:
  [[nodiscard]] std::string weights() const {
    return contents_of(folder / "run/model.safetensors");
  }
  [[nodiscard]] auto files() const { return files_in(folder / "run"); }
  void clear() const { std::filesystem::remove_all(folder / "run"); }

  [[nodiscard]] bool saving() const {
    const Path state = folder / "run/resume";
    return is_folder(state) && std::ranges::any_of(list_folder(state), is_unfinished);
  }
};

TEST_F(Interruption, KillsAtRandomMomentsAndInMidSaveLoseNothing) {
  const std::string command = kTrain + " --epochs 8 --checkpoint-every 2 --resume";
  succeed(command);
  const std::string want = weights();
  const std::map<std::string, std::string> want_record =
      load_resume_state(folder / "run")->metadata;
  clear();

  int kills = 0;
  for (uint64_t turn = 0; turn < 24; ++turn) {
    Process process(folder, command);
    ASSERT_TRUE(turn == 0 || process.wait_for("\nout ")) << process.finish().err;
    std::this_thread::sleep_for(std::chrono::microseconds(random_bits(42, turn) % 12000));
    while (turn % 2 == 1 && process.running() && !saving()) std::this_thread::yield();
    process.send(SIGKILL);
    const Outcome outcome = process.finish();
    ASSERT_THAT(outcome.status, testing::AnyOf(0, -SIGKILL)) << outcome.err;
    kills += outcome.status == 0 ? 0 : 1;
    if (path_exists(folder / "run/model.safetensors")) {
      EXPECT_EQ(load_model(folder / "run").weights.size(), 8);
    }
  }
  EXPECT_GT(kills, 0);
  succeed(command);
  EXPECT_TRUE(weights() == want);
  EXPECT_EQ(load_resume_state(folder / "run")->metadata, want_record);
  EXPECT_EQ(files().size(), 5) << "what killed saves left was not swept away";
}

TEST_F(Interruption, ResumingWorksBeforeTheFirstCheckpointAndAfterTheLast) {
  const std::string command = kTrain + " --epochs 2";
  succeed(command);
  const auto finished = files();
  EXPECT_THAT(succeed(command + " --resume --json"), HasSubstr("\"steps\":10,"));
  EXPECT_TRUE(files() == finished);

  // What a kill just before the first commit leaves.
  clear();
  put("run/resume/state-000001.safetensors", "never committed");
  EXPECT_THAT(run(command + " --resume").err, HasSubstr("has no checkpoint yet"));
  EXPECT_TRUE(files() == finished);
}

TEST_F(Interruption, CtrlCAndSigtermSaveAndTheRunGoesOnExactly) {
  const std::string command = kTrain + " --epochs 30";
  succeed(command);
  const std::string want = weights();
  clear();

  for (const int signal : {SIGINT, SIGTERM}) {
    Process process(folder, command + " --resume");
    ASSERT_TRUE(process.wait_for("\nepoch "));
    process.send(signal);
    const Outcome outcome = process.finish();
    EXPECT_EQ(outcome.status, 128 + signal);
    EXPECT_THAT(outcome.err, HasSubstr("stopped and saved at step"));
    succeed("eval run --data data");
  }
  succeed(command + " --resume");
  EXPECT_TRUE(weights() == want);
}

TEST_F(Interruption, ASecondCtrlCExitsAtOnce) {
  // Nothing reads the graphs that it prints, so it is soon stuck and can never save.
  Process process(folder, kEndless + " --print-passes");
  ASSERT_TRUE(process.wait_for("==="));
  while (process.running()) {
    process.send(SIGINT);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  const Outcome outcome = process.finish();
  EXPECT_EQ(outcome.status, 130);
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("stopped")));
}

TEST_F(Interruption, AFailingWriteLeavesTheLastCheckpointWhole) {
  const std::string command = kTrain + " --epochs 30";
  {
    Process process(folder, command);
    ASSERT_TRUE(process.wait_for_file(folder / "run/model.safetensors"));
    process.send(SIGINT);
    ASSERT_EQ(process.finish().status, 130);
  }
  const auto before = files();
  // Too little for the model, and then enough for the model but not for the state.
  for (const int64_t limit : {int64_t{1000}, 2 * std::ssize(weights())}) {
    for (const char* flag : {" --resume", " --overwrite"}) {
      const Outcome outcome = run(command + flag, {.file_size_limit = limit});
      EXPECT_EQ(outcome.status, 1);
      EXPECT_THAT(outcome.err, testing::ContainsRegex("impel: run/[^\n]*safetensors[^\n]*\n$"));
      EXPECT_TRUE(files() == before) << limit << flag;
    }
  }
  succeed(command + " --resume");
}

TEST_F(Interruption, AFolderIsNeverOverwrittenUnasked) {
  const std::string command = kTrain + " --steps 2";
  put("run/config.json", "someone's own");
  EXPECT_THAT(run(command), refused("--overwrite"));
  EXPECT_THAT(run(command + " --resume"), refused("has no run to resume"));
  EXPECT_EQ(contents_of(folder / "run/config.json"), "someone's own");
  clear();

  put("run/thesis.tex", "years of work");
  EXPECT_THAT(run(command), refused("thesis.tex"));
  succeed(command + " --overwrite");
  const auto first = files();
  EXPECT_THAT(run(command + " --seed 1"), refused("already holds a run"));
  EXPECT_TRUE(files() == first);

  succeed("train mlp --data data --steps 2 --out run --overwrite");
  succeed("eval run --data data");
  EXPECT_EQ(contents_of(folder / "run/thesis.tex"), "years of work");
}

TEST_F(Interruption, AFailedStartDestroysNothingEvenWhenToldToOverwrite) {
  succeed(kTrain + " --steps 2");
  const auto before = files();
  EXPECT_THAT(run(kTrain + " --overwrite --val absent"), refused("absent"));
  EXPECT_THAT(run(kTrain + " --overwrite --monitor f1"), refused("f1"));
  const Outcome diverged = run(kTrain + " --overwrite --optimizer sgd --lr 1e30");
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.err, HasSubstr("impel: training diverged"));
  EXPECT_TRUE(files() == before);
}

TEST_F(Interruption, TwoLiveRunsNeverShareAFolder) {
  Process first(folder, kEndless);
  ASSERT_TRUE(first.wait_for("\nout "));
  for (const char* flag : {"", " --resume", " --overwrite"}) {
    EXPECT_THAT(run(kEndless + flag), refused("another"));
  }

  Process one(folder, "train mlp --data data --steps 1");
  Process two(folder, "train mlp --data data --steps 1");
  EXPECT_EQ(one.finish().status, 0);
  EXPECT_EQ(two.finish().status, 0);
  EXPECT_TRUE(holds_checkpoint(folder / "runs/mlp-1") && holds_checkpoint(folder / "runs/mlp-2"));
}

TEST_F(Interruption, ResumingWithOtherSettingsOrDataOrDamagedStateIsRefused) {
  const std::string command = kTrain + " --epochs 1 --threads 1 --resume";
  succeed(command);
  const auto before = files();
  const std::pair<const char*, const char*> cases[] = {
      {" --lr 0.01", "(--lr) was 0.002 and is now 0.01"},
      {" --epochs 2", "epochs was 1 and is now 2"},
      {" --batch-size 16 --seed 3", "batch size was 32 and is now 16; the seed was 0 and is now 3"},
      {" --optimizer sgd", "optimizer was adamw and is now sgd"},
      {" --schedule cosine", "schedule was one-cycle"},
      {" --warmup 2", "warm-up"},
      {" --weight-decay 0", "weight decay"},
      {" --threads 2", "threads was 1 and is now 2"},
      {" --classes 5", "classes was 4"},
      {" --labels a,b,c,d", "labels"},
  };
  for (const auto& [flag, cause] : cases) EXPECT_THAT(run(command + flag), refused(cause));
  EXPECT_THAT(run("train mlp" + command.substr(9)), refused("model was cnn and is now mlp"));

  set_byte("data/train-images-idx3-ubyte", 5000, '\xff');
  EXPECT_THAT(run(command), refused("the training data was 160 samples"));
  EXPECT_TRUE(files() == before);

  // The same data is welcome in another place.
  put_set("moved/train", 160, 1);
  put_set("moved/t10k", 40, 2);
  succeed(command + " --data moved");
  const Path state = "run/resume/state-000001.safetensors";
  set_byte(state, 100000, static_cast<char>(~contents_of(folder / state).at(100000)));
  EXPECT_THAT(run(command + " --data moved"), refused("is damaged"));
}

}  // namespace
}  // namespace impel::test
