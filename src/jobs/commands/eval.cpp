#include "impel/idx.h"
#include "jobs/commands/classifier.h"

namespace impel {

Evaluation run_eval(const EvalJob& job) {
  const Classifier classifier = load_classifier(job.model);
  const DatasetPtr data = load_idx(job.data);
  classifier.check(*data, job.data);
  return evaluate(*classifier.model, classifier.task(), data, job.options);
}

}  // namespace impel
