// The page's frame, its headline and its settings.
#include "jobs/commands/report/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "jobs/commands/page/parts.h"
#include "jobs/commands/svg.h"

namespace impel::page {
namespace {

std::string status_tag(const RunStory& story) {
  const auto tag = [](const char* style, const char* words) {
    return fmt::format(R"(<span class="tag {}">{}</span>)", style, words);
  };
  if (!story.failure.empty()) return tag("bad", "Failed");
  if (story.result == nullptr) return tag("warn", "Under way");
  if (story.result->ending == Ending::Cancelled) return tag("warn", "Interrupted");
  return tag("good", story.result->ending == Ending::Finished ? "Finished" : "Stopped early");
}

std::string result_tiles(const RunStory& story) {
  if (story.result == nullptr) return "";
  const TrainResult& result = *story.result;
  std::string tiles;
  if (const std::optional<Evaluation>& validation = result.validation) {
    const int64_t epoch =
        story.job.options.keep_best ? result.best_epoch : std::ssize(result.history);
    const std::string when = fmt::format("in validation, epoch {}", epoch);
    for (const auto& [name, value] : validation->metrics)
      tiles += tile(svg::escaped(name), metric_text(name, value), when);
    tiles += tile("loss", metric_text("loss", validation->loss), when);
  }
  const int64_t steps = result.steps - result.plan.steps_done;
  tiles += tile("time", time_text(result.seconds),
                counted(steps, "step", "steps") + (steps < result.steps ? " since resuming" : ""));
  tiles += tile("peak memory", format_bytes(result.peak_bytes),
                format_bytes(result.plan.planned_bytes) + " planned");
  return fmt::format("<dl>\n{}</dl>\n", tiles);
}

std::string run_headline(const RunStory& story) {
  const TrainSetup& setup = story.setup;
  std::string html = fmt::format(
      R"(<header>
<p class="note"><code>impel train</code></p>
<h1>{} <span class="muted">on</span> {} {}</h1>
<p class="lead">{} of {}; {} {}.</p>
{})",
      svg::escaped(story.job.model), svg::escaped(data_name(story.job)), status_tag(story),
      counted(setup.train_samples, "sample", "samples"), svg::escaped(setup.samples),
      figure(setup.validation_samples),
      setup.held_out ? "more held out for validation" : "for validation", result_tiles(story));
  if (!story.failure.empty())
    html += fmt::format("<p class=\"caveat\">{}</p>\n", svg::escaped(story.failure));
  return html + "</header>\n";
}

std::string settings_section(const RunStory& story) {
  const auto& [job, setup, plan] = std::tie(story.job, story.setup, story.plan);
  const std::pair<const char*, std::string> settings[] = {
      {"Model", fmt::format("{}, {} parameters, of which {} are trained", setup.architecture,
                            figure(setup.parameters), figure(setup.trained_parameters))},
      {"Run", fmt::format("{}, {} of batch {}, seed {}", counted(plan.epochs, "epoch", "epochs"),
                          counted(plan.steps, "step", "steps"), plan.batch_size, job.options.seed)},
      {"Optimiser", fmt::format("{}, {} rate up to {}, weight decay {:.4g}", job.optimizer,
                                setup.schedule, setup.learning_rate, job.weight_decay.value_or(0))},
      {"Kept", job.options.keep_best ? "the best epoch by " + plan.monitor : "the last epoch"},
      {"Device",
       fmt::format("{}{}, {}, {}", plan.placement.device.name(),
                   plan.placement.device.is_gpu()
                       ? ""
                       : ", " + counted(plan.placement.device.threads(), "thread", "threads"),
                   name_of(plan.placement.precision), counted(plan.ranks, "rank", "ranks"))},
      {"Impel", std::string(version())}};
  std::string rows;
  for (const auto& [name, value] : settings) {
    rows += fmt::format("<tr><th>{}</th><td>{}</td></tr>\n", name, svg::escaped(value));
  }
  const bool has_command = !job.command.empty();
  return section(
      "Repeating it", has_command ? "From the same working folder. It makes a new run folder." : "",
      fmt::format("{}<table class=\"words\">\n{}</table>\n",
                  has_command ? "<pre>" + svg::escaped(job.command) + "</pre>\n" : "", rows));
}

}  // namespace

std::string metric_text(std::string_view name, double value) {
  constexpr std::array<std::string_view, 5> kShares{"accuracy", "exact_match", "f1", "mean_dice",
                                                    "mean_iou"};
  if (std::ranges::count(kShares, name) > 0) return fmt::format("{:.2f}%", 100 * value);
  return value >= 1000 && std::isfinite(value) ? svg::with_commas(value)
                                               : fmt::format("{:.4g}", value);
}

}  // namespace impel::page

namespace impel {

std::string run_page(const RunStory& story) {
  using namespace page;
  std::string confusion;
  if (story.result != nullptr && story.result->validation) {
    confusion = confusion_section(story.result->validation->confusion, story.setup.labels,
                                  story.setup.task == "segment");
  }
  return document(
      svg::escaped(story.job.model + " on " + data_name(story.job)),
      fmt::format("{}<main>\n<div class=\"pair\">\n{}{}</div>\n{}{}<div "
                  "class=\"pair\">\n{}</div>\n{}</main>\n",
                  run_headline(story), learning_curves(story), number_scatter(story.exhibits),
                  confusion, exhibit_sections(story.exhibits), pace_curves(story),
                  settings_section(story)));
}

}  // namespace impel
