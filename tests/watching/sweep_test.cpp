#include <csignal>
#include <set>

#include "cli/program.h"
#include "jobs/commands/sweep/draws.h"

namespace impel::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Draws, LeaveNoPartOfTheSpaceEmpty) {
  const std::vector<SweepAxis> axes{{"a", {}, 0, 3}, {"b", {}, 0, 3}, {"c", {"x", "y"}}};
  for (uint64_t seed = 0; seed < 20; ++seed) {
    std::set<std::pair<int, int>> cells;
    for (const TrialSettings& each : sweep::draw(axes, 27, seed)) {
      cells.emplace(std::min(std::stoi(each.at("a")), 2), std::min(std::stoi(each.at("b")), 2));
    }
    EXPECT_EQ(cells.size(), 9) << seed;
  }
  EXPECT_EQ(sweep::draw({{"a", {"1", "2", "3"}}, axes[2]}, 27, 0).size(), 6);
  EXPECT_NE(sweep::draw(axes, 1, 0), sweep::draw(axes, 1, 1));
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
  EXPECT_THAT(contents_of(folder / "sweep/best/report.html"),
              testing::AllOf(HasSubstr("<h1>mlp"), Not(HasSubstr("trials/"))));
  succeed(command + "--vary lora-alpha=8,16 --out unsettled");
  EXPECT_THAT(table("unsettled"), HasSubstr(",failed,"));
  EXPECT_THAT(run(command + "--vary max-length=8,16 --monitor loss --out unlike").err,
              HasSubstr("compared"));
  EXPECT_THAT(run(command), refused("already holds a sweep"));
  EXPECT_THAT(run("sweep mlp --data data --out data"), refused("holds other files"));
}

}  // namespace
}  // namespace impel::test
