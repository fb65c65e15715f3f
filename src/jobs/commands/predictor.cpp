#include "jobs/commands/predictor.h"

namespace impel {

const CompileOptions& Seat::take(Planner plan) {
  if (options_) return *options_;
  const Placement placement = place(execution_, [&](const CompileOptions& options) {
    Workload workload = plan(options);
    for (ProgramRuns& each : workload.programs) each.runs = is_kept_ ? kManyRuns : each.runs;
    return workload;
  });
  const CompileOptions options = options_for(placement, execution_);
  return options_.emplace(is_kept_ ? packing(options) : options);
}

void pass_over(const PredictJob& job, const Error& error) {
  if (!job.on_unreadable) throw Error(error.what());
  job.on_unreadable(error);
}

}  // namespace impel
