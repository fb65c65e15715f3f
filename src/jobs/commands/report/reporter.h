#pragma once
#include "jobs/commands/report/report.h"
#include "jobs/running.h"

namespace impel {

/// Keeps a run's report.html up to date. A report that cannot be written is only a notice.
class Reporter {
 public:
  /// Both must outlive it.
  Reporter(const TrainJob& job, const Course& course) : job_(job), course_(course) {}

  void start(const TrainPlan& plan) { plan_ = plan; }
  /// Now and then, it writes the curves so far.
  void count_step();
  void fail(std::string_view failure);
  void finish(const TrainResult& result);

 private:
  void write(const TrainResult* result, std::string_view failure);

  const TrainJob& job_;
  const Course& course_;
  std::optional<TrainPlan> plan_;
  Clock::time_point last_ = Clock::now();
  double started_ = unix_time();
};

}  // namespace impel
