#include "jobs/commands/report/reporter.h"

#include <fmt/core.h>

namespace impel {

void Reporter::count_step() {
  constexpr double kSecondsBetween = 30;
  if (seconds_since(last_) > kSecondsBetween) write(nullptr, "");
}

void Reporter::fail(std::string_view failure) { write(nullptr, failure); }

void Reporter::finish(const TrainResult& result) { write(&result, ""); }

void Reporter::write(const TrainResult* result, std::string_view failure) try {
  last_ = Clock::now();
  if (!job_.report || !plan_ || job_.options.parallel.group.rank() != 0) return;
  const Path& folder = course_.setup.folder;
  RunStory story{job_, course_.setup, *plan_, read_journal(folder), result, std::string(failure)};
  // Until a run has written figures of its own, the folder may still be another's.
  const bool is_own = plan_->steps_done > 0 || !holds_checkpoint(folder) ||
                      (!story.journal.empty() && story.journal.back().time >= started_ - 1e-3);
  if (!is_own) return;
  // Weights that are divided would need all the ranks.
  const bool is_whole =
      plan_->tensor_parallel == 1 && (plan_->ranks == 1 || plan_->sharding != Sharding::Weights);
  if (result != nullptr && result->ending != Ending::Cancelled && is_whole) {
    try {
      story.exhibits = gather_exhibits(
          course_, *plan_,
          execution_on(plan_->placement, {.threads = plan_->placement.device.threads()}));
    } catch (const std::exception& error) {
      if (job_.on_notice)
        job_.on_notice(fmt::format("the report has no samples: {}", error.what()));
    }
  }
  write_file(folder / kReportName, run_page(story));
} catch (const Error& error) {
  if (job_.on_notice) job_.on_notice(fmt::format("there is no report: {}", error.what()));
}

}  // namespace impel
