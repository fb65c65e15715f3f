#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cctype>
#include <limits>
#include <set>

#include "impel/commands/plan.h"

namespace impel::test {
namespace {

using testing::AllOf;
using testing::AnyOf;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr int64_t kPageMiB = int64_t{1} << 20;

Estimate page_estimate(int64_t count = 1) {
  return {.device = "card",
          .title = "A card",
          .ranks = count,
          .fits = true,
          .memory = {.weights = 100 * kPageMiB, .activations = 400 * kPageMiB},
          .capacity_bytes = 800 * kPageMiB,
          .step_seconds = 0.02,
          .step_seconds_low = 0.015,
          .step_seconds_high = 0.03,
          .seconds_by_limit = {0.015, 0.005},
          .samples_per_second = 1200.0 * static_cast<double>(count) + 400,
          .total_seconds = 600,
          .total_joules = 7.2e6,
          .dollars = 1.5,
          .break_even_hours = 4200};
}

PlannedLaunch page_launch(int64_t flops, int64_t live_bytes, double seconds) {
  return {{.flops = flops, .bytes = 1000, .op = "matmul", .live_bytes = live_bytes}, seconds};
}

PlanReport page_report() {
  return {.model = "resnet18",
          .mode = "train",
          .batch_size = 32,
          .estimate = page_estimate(),
          .advice = {"Use bf16."},
          .launches = {page_launch(1'000'000, 400 * kPageMiB, 0.01), page_launch(500, 0, 0.01)},
          .flops_per_second = 1e12,
          .bytes_per_second = 1e11,
          .scaling = {page_estimate(1), page_estimate(2)},
          .ranking = {page_estimate()},
          .verdict = "Take the card."};
}

int times_in_page(const std::string& html, std::string_view part) {
  int count = 0;
  for (size_t at = 0; (at = html.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

void expect_only_numbers(const PlanReport& report) {
  std::set<std::string> words;
  std::string word;
  for (const char c : plan_page(report)) {
    if (std::isalpha(static_cast<unsigned char>(c)) != 0) {
      word += c;
    } else {
      words.insert(word);
      word.clear();
    }
  }
  EXPECT_THAT(words, Not(Contains(AnyOf("nan", "inf"))));
}

TEST(PlanPage, ShowsTheReportsFigures) {
  const std::string html = plan_page(page_report());
  for (const char* part : {"resnet18", ">Fits<", "15 ms to 30 ms", "1,600", "10.0 min", "2 kWh",
                           "$1.50", "Use bf16.", "300.0 MiB to spare", "10 FLOPs per byte", ">88%<",
                           "Take the card.", "4,200 h", "predictions", "Prices are assumptions"}) {
    EXPECT_NE(html.find(part), std::string::npos) << part;
  }
  EXPECT_EQ(html, plan_page(page_report()));
}

TEST(PlanPage, EscapesEveryString) {
  const auto markup = [](const std::string& name) { return "<script>&" + name; };
  PlanReport report = page_report();
  report.model = markup("model");
  report.mode = markup("mode.");
  report.advice = {markup("advice")};
  report.verdict = markup("verdict");
  report.launches[0].cost.op = "<script>&op";
  report.estimate.title = markup("title");
  report.estimate.caveat = markup("caveat");
  report.scaling[0].title = markup("scaled");
  report.scaling[1].title = "";
  report.scaling[1].device = markup("untitled");
  report.ranking[0].title = markup("ranked");
  report.ranking[0].device = markup("device");
  report.ranking[0].caveat = markup("warning");
  const std::string html = plan_page(report);
  EXPECT_EQ(times_in_page(html, "<script"), 0);
  for (const std::string name : {"model", "mode.", "advice", "verdict", "op", "title", "caveat",
                                 "scaled", "untitled", "ranked", "device", "warning"}) {
    EXPECT_GT(times_in_page(html, "&#60;script&#62;&#38;" + name), 0) << name;
  }
}

TEST(PlanPage, NeedsNoOtherFile) {
  const std::string html = plan_page(page_report());
  for (const char* part : {"//", "src=", "href", "url(", "@import", "<script", "<link"}) {
    EXPECT_EQ(times_in_page(html, part), 0) << part;
  }
}

TEST(PlanPage, OmitsWhatIsEmpty) {
  const std::string full = plan_page(page_report());
  const std::string empty = plan_page({});
  for (const char* title : {"What would help", "Memory of one device", "Where a step's time goes",
                            "Memory over a step", "Roofline", "Scaling", "Devices ranked"}) {
    EXPECT_EQ(times_in_page(full, title), 1) << title;
    EXPECT_EQ(times_in_page(empty, title), 0) << title;
  }
}

TEST(PlanPage, HasOnlyNumbersForDegenerateReports) {
  expect_only_numbers({});
  for (const double odd : {0.0, -1.0, 1e-12, std::numeric_limits<double>::infinity(),
                           std::numeric_limits<double>::quiet_NaN()}) {
    SCOPED_TRACE(odd);
    const Estimate estimate{.fits = true,
                            .step_seconds = odd,
                            .seconds_by_limit = {odd},
                            .samples_per_second = odd,
                            .total_seconds = odd,
                            .total_joules = odd,
                            .dollars = odd,
                            .break_even_hours = odd};
    PlanReport report{.estimate = estimate,
                      .flops_per_second = odd,
                      .bytes_per_second = odd,
                      .scaling = {estimate},
                      .ranking = {estimate, {}}};
    for (const PlannedLaunch& launch :
         {page_launch(1000, 0, odd), page_launch(1000, 0, 1), PlannedLaunch{{}, 1}}) {
      report.launches = {launch};
      expect_only_numbers(report);
    }
  }
}

TEST(PlanPage, MarksWhatDoesNotFitOrMissesTheLimits) {
  PlanReport report = page_report();
  EXPECT_THAT(plan_page(report), Not(AnyOf(HasSubstr("not fit"), HasSubstr("the limits"))));
  report.ranking.resize(3, page_estimate());
  report.ranking[1].within_limits = false;
  report.estimate.fits = report.ranking[2].fits = false;
  report.estimate.capacity_bytes = report.ranking[2].capacity_bytes = 450 * kPageMiB;
  EXPECT_THAT(plan_page(report), AllOf(HasSubstr(">Does not fit<"), HasSubstr("50.0 MiB too much"),
                                       HasSubstr("misses the limits"),
                                       HasSubstr("Needs 500.0 MiB and has 450.0 MiB")));
}

TEST(PlanPage, ThinsManyLaunchesButKeepsABriefPeak) {
  PlanReport report = page_report();
  report.launches.clear();
  for (int64_t i = 0; i < 10'000; ++i)
    report.launches.push_back(page_launch(1 + i, i * 1000, 1e-4));
  report.launches[4321] = page_launch(1, 600 * kPageMiB, 0);
  const std::string html = plan_page(report);
  EXPECT_GT(times_in_page(html, "peaks at <b>700.0 MiB"), 0);
  EXPECT_LT(html.size(), 128U << 10);
}

TEST(PlanPage, MergesIdenticalLaunches) {
  PlanReport report = page_report();
  report.launches.assign(12, page_launch(2'000'000, 0, 1e-3));
  LaunchCost& shaped = report.launches.emplace_back(page_launch(2'000'000, 0, 1e-3)).cost;
  shaped.kind = LaunchCost::Kind::Matmul;
  shaped.rows = 10;
  shaped.depth = 100;
  shaped.columns = 1000;
  const std::string html = plan_page(report);
  EXPECT_EQ(times_in_page(html, "<title>1 × matmul of [10, 100] by [100, 1000]"), 1);
  EXPECT_EQ(times_in_page(html, "<title>12 × matmul of 2 MFLOP: 12 ms at 2 GFLOP/s"), 1);
}

}  // namespace
}  // namespace impel::test
