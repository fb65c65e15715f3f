// The figures and the report that a run leaves.
#include <fmt/core.h>

#include <csignal>

#include "cli/program.h"
#include "formats/events.h"
#include "jobs/journal.h"

namespace impel::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Watching : public Program {
 protected:
  // Without what depends on the clock.
  [[nodiscard]] std::vector<std::string> figures(const char* name) const {
    std::vector<std::string> lines;
    for (JournalEntry& entry : read_journal(folder / name)) {
      lines.push_back(fmt::format("{} {} {} {} {}", entry.step, entry.epoch, entry.figures["loss"],
                                  entry.figures["learning_rate"], entry.figures["val_accuracy"]));
    }
    return lines;
  }
  [[nodiscard]] std::string report() const { return contents_of(folder / "run/report.html"); }
};

// As TensorBoard's own RecordWriter writes them.
TEST(Events, AreFramedAsTensorBoardExpects) {
  std::string hex;
  for (const char byte : events::scalars(1.5, 300, {{"a/b", 0.25}}))
    hex += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  EXPECT_EQ(hex,
            "1a00000000000000129bd82d09000000000000f83f10ac022a0c0a0a0a03612f62150000803ef9cde7ed");
}

TEST_F(Watching, ARunThatIsKilledAndResumedLeavesTheSameFigures) {
  const std::string command = "train mlp --data data --epochs 30 --batch-size 32 --resume --out ";
  succeed(command + "whole");
  ASSERT_EQ(figures("whole").size(), 30 * 6);
  {
    Process process(folder, command + "run");
    ASSERT_TRUE(process.wait_for("epoch 2/"));
    process.send(SIGKILL);
    process.finish();
  }
  std::ofstream(folder / "run/metrics.jsonl", std::ios::app)
      << "{\"step\": 9999, \"epoch\": 99}\n{\"step\": 3, \"ep";
  succeed(command + "run");
  EXPECT_EQ(figures("run"), figures("whole"));
  const std::vector<Path> files = list_folder(folder / "run");
  EXPECT_EQ(
      std::ranges::count_if(files, [](const Path& path) { return path.extension() == ".impel"; }),
      1);
  EXPECT_THAT(report(),
              testing::AllOf(
                  HasSubstr("Confusion matrix"), HasSubstr("Throughput"),
                  HasSubstr("<pre>impel train mlp --data data --epochs 30 --batch-size 32</pre>")));
}

TEST_F(Watching, ADivergedRunSaysSoAndAnotherProgramsFiguresAreSafe) {
  EXPECT_EQ(run("train mlp --data data --optimizer sgd --lr 1e12 --out run").status, 1);
  EXPECT_THAT(report(), HasSubstr("training diverged"));
  succeed("train mlp --data data --steps 1 --out run");
  EXPECT_THAT(report(),
              testing::AllOf(HasSubstr("data:image/png;base64,"), Not(HasSubstr("diverged"))));

  const std::string before = contents_of(folder / "run/metrics.jsonl");
  EXPECT_EQ(run("train mlp --data data --optimizer sgd --lr 1e12 --out run --overwrite").status, 1);
  EXPECT_EQ(contents_of(folder / "run/metrics.jsonl"), before);
  EXPECT_THAT(report(), Not(HasSubstr("diverged")));

  put("theirs/metrics.jsonl", "precious");
  EXPECT_THAT(run("train mlp --data data --out theirs"), refused("holds other files"));
}

TEST_F(Watching, MarkupStaysText) {
  std::string text = "remark,verdict\n";
  for (int i = 0; i < 40; ++i)
    text += i % 2 == 0 ? "<script>a</script>,<b>yes</b>\n" : "<script>a</script>,</td>&no\n";
  put("<i>.csv", text);
  succeed(
      "train bert-base --data <i>.csv --out run --steps 2 --layers 1 --width 32 --heads 2 "
      "--vocabulary 300 --text remark --target verdict");
  EXPECT_THAT(report(), testing::AllOf(HasSubstr("<td>&#60;script&#62;a"),
                                       HasSubstr("&#60;b&#62;yes"), Not(HasSubstr("<script")),
                                       Not(HasSubstr("<b>yes")), Not(HasSubstr("<i>.csv")),
                                       Not(HasSubstr("http:")), Not(HasSubstr("nan%"))));
}

class Sweeping : public Program {
 protected:
  // Without the seconds.
  [[nodiscard]] std::string table(const std::string& name) const {
    std::istringstream lines(contents_of(folder / name / "trials.csv"));
    std::string all;
    for (std::string line; std::getline(lines, line);) {
      size_t at = 0;
      for (int i = 0; i < 4; ++i) at = line.find(',', at) + 1;
      all += line.erase(at, line.find(',', at) - at) + "\n";
    }
    return all;
  }
};

TEST_F(Sweeping, HalvesSurvivesDivergenceAndKillsAndKeepsTheBest) {
  const std::string command =
      "sweep mlp --data data --steps 12 --optimizer sgd --lr 1e-6 --monitor loss --trials 9 "
      "--threads 1 --no-report "
      "--vary lr=1e-3,1e-2,3e-2,1e-4,1e12 --vary batch-size=16:48 --resume --out ";
  const std::string result = succeed(command + "whole");
  const std::string want = table("whole");
  EXPECT_THAT(want, testing::AllOf(HasSubstr(",diverged,1,"), HasSubstr(",scored,1,4,"),
                                   HasSubstr("\n0,scored,2,12,")));
  EXPECT_EQ(std::ranges::count(result, '\n'), 1 + 3 + 1);
  EXPECT_THAT(result, Not(HasSubstr("best: trial 0")));
  EXPECT_FALSE(path_exists(folder / "whole/trials"));

  const size_t start = result.find("impel train") + 6;
  succeed(result.substr(start, result.size() - start - 1) + " --out again");
  EXPECT_TRUE(contents_of(folder / "again/model.safetensors") ==
              contents_of(folder / "whole/best/model.safetensors"));

  for (const char* sign : {"out ", "trial 3", "round 2/2"}) {
    Process process(folder, command + "broken");
    process.wait_for(sign);
    process.send(SIGKILL);
    process.finish();
  }
  succeed(command + "broken");
  EXPECT_EQ(table("broken"), want);
  EXPECT_TRUE(files_in(folder / "broken/best") == files_in(folder / "whole/best"));
  EXPECT_THAT(run(command + "broken --seed 1"), refused("other arguments"));
}

TEST_F(Sweeping, RefusesMistakesBeforeAnyTrialAndWritesNoFormula) {
  const std::string command = "sweep mlp --data data --steps 1 --trials 2 --out sweep ";
  for (const auto& [flags, cause] : {std::pair{"--vary rate=1:2", "no training flag --rate"},
                                     {"--vary lr", "FLAG=LOW:HIGH"},
                                     {"--vary lr=2:1", "lower number"},
                                     {"--vary lr=0:1:log", "above 0"},
                                     {"--vary lr=a,b", "not a number"},
                                     {"--vary seed=1,2", "same"},
                                     {"--vary freeze=yes,no", "true and false"}}) {
    EXPECT_THAT(run(command + flags), refused(cause));
  }
  EXPECT_FALSE(path_exists(folder / "sweep"));
  succeed(command + "--vary optimizer==cmd,adamw");
  EXPECT_THAT(table("sweep"), testing::AllOf(HasSubstr(",failed,"), HasSubstr(",'=cmd,")));
  EXPECT_TRUE(is_file(folder / "sweep/best/report.html"));
  succeed(command + "--vary lora-alpha=8,16 --out unsettled");
  EXPECT_THAT(table("unsettled"), HasSubstr(",failed,"));
  EXPECT_THAT(run(command + "--vary max-length=8,16 --monitor loss --out unlike").err,
              HasSubstr("compared"));
  EXPECT_THAT(run(command), refused("already holds a sweep"));
  EXPECT_THAT(run("sweep mlp --data data --out data"), refused("holds other files"));
}

}  // namespace
}  // namespace impel::test
