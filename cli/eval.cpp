#include <fmt/core.h>

#include "by_class.h"
#include "commands.h"
#include "download.h"
#include "json.h"
#include "running.h"

namespace impel::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  impel eval runs/fashion --data /usr/share/datasets/fashion-mnist
  impel eval runs/fashion --data digits/train-images-idx3-ubyte --json
  impel eval runs/prices --data sold.csv
  impel eval runs/translator --data multi30k/test_2016_flickr --beams 4)";

void print(const Evaluation& evaluation, const Placement& placement, bool json) {
  const std::vector<Fallback> taken = fallbacks(placement.device);
  note_fallbacks(taken);
  if (json) {
    Json object = json_of(evaluation, placement);
    if (!taken.empty()) object["fallbacks"] = json_of(taken);
    print_json(object);
  } else {
    print_result(fmt::format("{} samples: {}", evaluation.samples, summarize(evaluation)));
    print_classes(evaluation);
  }
}

int run(Arguments& arguments) {
  EvalJob job{.hub = hub_options(ModelFiles::All), .on_notice = print_note};
  bool json = false;
  arguments.text("MODEL", "", job.model, kTrainedModel).required();
  arguments
      .text("--data", "PATH", job.data, "A file, or a folder whose validation or test data is read")
      .required();
  add_scoring_options(arguments, job);
  add_common_options(arguments, job.options.execution, json);
  if (!arguments.parse()) return 0;

  Placement placement;
  job.options.execution.on_placed = [&](const Placement& chosen) {
    placement = chosen;
    note_placement(chosen);
  };
  const Evaluation evaluation = run_eval(job);
  print(evaluation, placement, json);
  return 0;
}

}  // namespace

const Command kEval{"eval", "Measure a model on data that has the answers", kExamples, run};

}  // namespace impel::cli
