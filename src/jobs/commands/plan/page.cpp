// The page's frame and its headline.
#include "jobs/commands/plan/page.h"

#include <fmt/core.h>

#include "jobs/commands/page/parts.h"
#include "jobs/commands/svg.h"

namespace impel::page {
namespace {

std::string tiles(const PlanReport& report) {
  const Estimate& estimate = report.estimate;
  return fmt::format(
      "<dl>\n{}{}{}{}{}</dl>\n",
      tile("Step", time_text(estimate.step_seconds),
           fmt::format("{} to {}", time_text(estimate.step_seconds_low),
                       time_text(estimate.step_seconds_high))),
      tile("Samples/s", figure(estimate.samples_per_second),
           fmt::format("in batches of {}", report.batch_size)),
      tile("Total time", time_text(estimate.total_seconds), counted(report.steps, "step", "steps")),
      tile("Energy", energy_text(estimate.total_joules),
           energy_text(estimate.joules_per_step) + " a step"),
      tile(estimate.is_local ? "Electricity" : "Rent", cost_text(estimate.dollars),
           cost_text(estimate.dollars_per_hour) + " an hour"));
}

std::string headline(const PlanReport& report) {
  const Estimate& estimate = report.estimate;
  std::string tags = estimate.fits ? R"(<span class="tag good">Fits</span>)"
                                   : R"(<span class="tag bad">Does not fit</span>)";
  if (!estimate.within_limits) tags += R"( <span class="tag warn">Misses the limits</span>)";
  std::string html =
      fmt::format(R"(<header>
<p class="note"><code>impel plan</code> All figures are predictions.</p>
<h1>{} <span class="muted">on</span> {} {}</h1>
<p class="lead">{}, {}, batch {}, {}</p>
{})",
                  svg::escaped(report.model), devices_text(estimate), tags,
                  svg::escaped(report.mode), counted(report.parameters, "parameter", "parameters"),
                  report.batch_size, setup_text(estimate), tiles(report));
  if (!estimate.fits) {
    html += "<p class=\"caveat\">These figures are for the way that takes least memory.</p>\n";
  }
  if (!estimate.caveat.empty()) {
    html += fmt::format("<p class=\"caveat\">{}</p>\n", svg::escaped(estimate.caveat));
  }
  std::string advice;
  for (const std::string& sentence : report.advice) {
    advice += fmt::format("<li>{}</li>\n", svg::escaped(sentence));
  }
  if (!advice.empty()) {
    html += fmt::format("<section>\n<h2>What would help</h2>\n<ul>\n{}</ul>\n</section>\n", advice);
  }
  return html + "</header>\n";
}

}  // namespace

std::string devices_text(const Estimate& estimate) {
  const std::string name = svg::escaped(estimate.title.empty() ? estimate.device : estimate.title);
  return estimate.ranks > 1 ? fmt::format("{}&nbsp;×&nbsp;{}", name, estimate.ranks) : name;
}

std::string setup_text(const Estimate& estimate) {
  std::string words(name_of(estimate.precision));
  if (estimate.micro_batch_size > 0) {
    words += fmt::format(", micro-batch {}", estimate.micro_batch_size);
  }
  if (estimate.recompute != Recompute::None) {
    words += fmt::format(", recompute {}", name_of(estimate.recompute));
  }
  if (estimate.sharding != Sharding::None) {
    words += fmt::format(", sharded {}", name_of(estimate.sharding));
  }
  if (estimate.tensor_parallel > 1) {
    words += fmt::format(", tensor-parallel over {}", estimate.tensor_parallel);
  }
  return words;
}

}  // namespace impel::page

namespace impel {

std::string plan_page(const PlanReport& report) {
  return page::document(
      "Plan for " + svg::escaped(report.model),
      fmt::format(R"({}<main>
<div class="pair">
{}{}</div>
{}{}{}{}</main>
<footer class="note">All figures are predictions from the compiled step, not measurements of this
job. Prices are assumptions that you can edit: those of the cards in a catalogue file, and that of
electricity as an option.</footer>
)",
                  page::headline(report), page::memory_split(report), page::time_split(report),
                  page::memory_timeline(report), page::roofline(report),
                  page::scaling_curve(report), page::ranking_table(report)));
}

}  // namespace impel
