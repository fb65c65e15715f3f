// The devices side by side.
#include <fmt/core.h>

#include <algorithm>

#include "base/format.h"
#include "jobs/commands/page/parts.h"
#include "jobs/commands/plan/page.h"
#include "jobs/commands/svg.h"

namespace impel::page {
namespace {

struct Measure {
  const char* name;
  const char* style;
  double Estimate::* amount;
  std::string (*text)(double);
};

constexpr std::array kMeasures{Measure{"Time", "blue", &Estimate::total_seconds, time_text},
                               Measure{"Cost", "orange", &Estimate::dollars, cost_text},
                               Measure{"Energy", "green", &Estimate::total_joules, energy_text}};

// What a full bar stands for. One slow CPU would otherwise shrink all the cards' bars to nothing.
double full_bar(const std::vector<Estimate>& ranking, const Measure& measure) {
  std::vector<double> amounts;
  for (const Estimate& each : ranking) {
    if (each.fits && drawable(each.*measure.amount) > 0) amounts.push_back(each.*measure.amount);
  }
  if (amounts.empty()) return 0;
  std::ranges::sort(amounts);
  return std::min(amounts.back(), 5 * amounts[amounts.size() / 2]);
}

std::string measure_cell(const Estimate& estimate, const Measure& measure, double full) {
  const double amount = drawable(estimate.*measure.amount);
  return fmt::format(
      R"(<td>{}<span class="bar"><i class="{}{}" style="width:{:.1f}%"></i></span></td>)",
      measure.text(amount), estimate.within_limits ? measure.style : "grey",
      amount > full ? " cut" : "", 100 * fraction(amount, full));
}

std::string device_cell(const Estimate& estimate) {
  std::string tags;
  if (estimate.is_local) tags += R"( <span class="tag grey">this machine</span>)";
  if (!estimate.fits) {
    tags += R"( <span class="tag bad">does not fit</span>)";
  } else if (!estimate.within_limits) {
    tags += R"( <span class="tag warn">misses the limits</span>)";
  }
  const std::string caveat = estimate.caveat.empty()
                                 ? ""
                                 : fmt::format("<small>{}</small>", svg::escaped(estimate.caveat));
  return fmt::format("<td><b>{}</b>{}<small><code>{}</code> {}</small>{}</td>",
                     devices_text(estimate), tags, svg::escaped(estimate.device),
                     setup_text(estimate), caveat);
}

std::string break_even_cell(const Estimate& estimate) {
  if (!estimate.break_even_hours) return R"(<td class="muted">–</td>)";
  return fmt::format("<td>{} h</td>", figure(*estimate.break_even_hours));
}

}  // namespace

std::string ranking_table(const PlanReport& report) {
  if (report.ranking.empty()) return "";
  std::string rows = "<tr><th>Device</th>";
  std::array<double, kMeasures.size()> full{};
  for (size_t i = 0; i < kMeasures.size(); ++i) {
    rows += fmt::format("<th>{}</th>", kMeasures.at(i).name);
    full.at(i) = full_bar(report.ranking, kMeasures.at(i));
  }
  rows += "<th>Buying pays after</th></tr>\n";
  for (const Estimate& each : report.ranking) {
    rows += "<tr>" + device_cell(each);
    if (each.fits) {
      for (size_t i = 0; i < kMeasures.size(); ++i) {
        rows += measure_cell(each, kMeasures.at(i), full.at(i));
      }
      rows += break_even_cell(each);
    } else {
      rows += fmt::format(R"(<td class="muted whole" colspan="4">Needs {} and has {}.</td>)",
                          format_bytes(each.memory.total()), format_bytes(each.capacity_bytes));
    }
    rows += "</tr>\n";
  }
  return section(fmt::format("Devices ranked by {}", name_of(report.rank_by)),
                 fmt::format("<b>{}</b>", svg::escaped(report.verdict)),
                 fmt::format(R"(<table class="ranking">
{}</table>
<p class="note">Shorter bars are better, and one that fades runs off the scale. The last column has
the hours of use after which buying beats renting.</p>
)",
                             rows));
}

}  // namespace impel::page
