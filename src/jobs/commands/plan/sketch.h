// A job's model and shapes, from which its step can be compiled for any device, batch and ranks.
#pragma once
#include "distributed/layout.h"
#include "impel/commands.h"
#include "jobs/commands/course.h"
#include "jobs/commands/plan/cluster.h"
#include "jobs/commands/subject.h"
#include "jobs/fit.h"

namespace impel::planning {

/// What a job's data adds to it.
struct Feed {
  double core_seconds_per_sample = 0;  ///< To load it, on one of this machine's cores.
  int64_t validation_samples = 0;      ///< Over the whole job.
};

/// What one rank keeps outside its programs' arena, in bytes.
struct Holdings {
  int64_t weights = 0;
  int64_t optimizer = 0;
  int64_t sums = 0;  ///< Of the gradients, if there are micro-batches.
  int64_t best = 0;  ///< The best epoch's weights.
  int64_t prefetch = 0;
  int64_t gathering = 0;  ///< On the host, while the model is saved.
};

/// Stands for `size` ranks on this machine.
[[nodiscard]] ProcessGroup absent_neighbours(int64_t size);

class Sketch {
 public:
  explicit Sketch(const PlanJob& job);

  /// One step's programs on a rank that has `samples`: a pass over them; or one over a micro-batch,
  /// and the update. Texts are as long as they can be or, if `usual`, as in an average batch.
  [[nodiscard]] const Workload& step(const CompileOptions& compiling, const Spread& spread,
                                     int64_t samples, Thrift thrift, bool usual = false);
  /// It compiles nothing.
  [[nodiscard]] const Holdings& holdings(const Spread& spread);

  [[nodiscard]] const Shape& sample_shape() const { return fields_.front().shape; }

  std::string optimizer;
  int64_t batch_size = 0;
  int64_t steps = 0;
  int64_t parameters = 0;
  Feed feed;

 private:
  using Fields = std::vector<TensorType>;

  void take_shapes(const PlanJob& job);
  void take_data(const TrainJob& job);
  void sample(const DatasetPtr& data);
  void arrange(const Spread& spread);
  [[nodiscard]] Workload compile_step(const CompileOptions& compiling, const Fields& fields,
                                      int64_t samples, int64_t micro_batch_size);

  std::string mode_;
  std::optional<Preparation> ready_;
  Subject subject_;
  double clip_ = 0;
  Parallelism parallel_;
  std::optional<Spread> spread_;  // How the model is divided now, as the layout says too.
  distributed::Layout layout_;
  Fields fields_;
  Fields usual_fields_;
  std::map<std::string, Workload> compiled_;
  std::map<std::string, Holdings> held_;
};

}  // namespace impel::planning
