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

TEST_F(Watching, AReportThatCannotBeWrittenCostsNoModel) {
  put("run/report.html/in-the-way", "");
  const Outcome outcome = run("train mlp --data data --steps 2 --out run --overwrite");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("there is no report: "));
  succeed("eval run --data data");
}

}  // namespace
}  // namespace impel::test
