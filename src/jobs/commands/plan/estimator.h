// From a job's compiled step and a device's figures to its memory, time, energy and cost.
#pragma once
#include "jobs/commands/plan/cluster.h"
#include "jobs/commands/plan/rig.h"
#include "jobs/commands/plan/sketch.h"

namespace impel::planning {

class Estimator {
 public:
  /// For ranks on such devices, which share `batch_size` samples in each step. The sharding in
  /// `spread` is not used.
  Estimator(const PlanJob& job, Sketch& sketch, const Rig& rig, const Spread& spread,
            int64_t batch_size);

  /// By the trainer's rule: the least sharding that fits, or else the most, with the fastest
  /// micro-batches and recomputation that do.
  [[nodiscard]] Estimate best() const;

  /// As `PlanReport` has them, for what `best` gave.
  [[nodiscard]] int64_t largest_batch(const Estimate& estimate) const;
  [[nodiscard]] std::vector<PlannedLaunch> launches(const Estimate& estimate) const;

 private:
  [[nodiscard]] Estimate estimate(Sharding sharding, const Thrift& thrift) const;
  [[nodiscard]] Thrift fitted(Sharding sharding) const;
  [[nodiscard]] Spread spread(Sharding sharding) const { return {replicas_, slices_, sharding}; }
  [[nodiscard]] const Workload& step_of(Sharding sharding, const Thrift& thrift,
                                        bool usual = false) const;
  [[nodiscard]] MemoryPlan memory(Sharding sharding, const Workload& step) const;
  [[nodiscard]] bool fits(int64_t bytes) const { return bytes <= room_; }
  [[nodiscard]] std::vector<PlannedLaunch> timed(const ProgramInfo& program) const;
  void add_time(const Workload& step, Estimate& estimate) const;
  void add_cost(Estimate& estimate) const;

  const PlanJob& job_;
  Sketch& sketch_;
  const Rig& rig_;
  int64_t slices_;  // The ranks that share one copy of the model.
  int64_t replicas_;
  int64_t batch_size_;
  int64_t samples_;  // Of one replica.
  int64_t capacity_;
  int64_t room_;
};

}  // namespace impel::planning
