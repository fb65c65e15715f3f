#include "plan_command.h"

#include <fmt/core.h>

#include <algorithm>

#include "words.h"

namespace impel::cli {
namespace {

// Train takes a config by its folder.
std::string model_to_train(const std::filesystem::path& model) {
  if (model.filename() != "config.json") return model;
  return model.has_parent_path() ? model.parent_path() : ".";
}

}  // namespace

std::string train_command(const std::vector<std::string>& words, const PlanJob& job,
                          const PlanReport& report) {
  const Estimate& plan = report.estimate;
  if (job.mode != "train" || plan.ranks == 1 || !plan.fits) return "";
  std::string command =
      plan.machines > 1 ? fmt::format("mpirun -n {} impel train", plan.ranks) : "impel train";
  // What train does not take, or is given anew.
  Words kept = without(
      {words.begin() + 1, words.end()}, {"--compare", "--json"},
      {"--batch-size", "--budget", "--by", "--catalogue", "--deadline", "--gpu", "--gpus", "--html",
       "--kwh-price", "--mode", "--optimizer", "--ranks", "--seq-len", "--shard"});
  std::ranges::replace(kept, job.work.model, model_to_train(job.work.model));
  command += " " + shell_line(kept);
  if (job.work.data.empty()) command += " --data DATA";
  if (job.length) command += fmt::format(" --max-length {}", *job.length);
  command += fmt::format(" --batch-size {} --optimizer {}", report.batch_size, report.optimizer);
  const bool on_cuda = !plan.is_local || plan.device.starts_with("cuda");
  if (plan.machines == 1)
    command += fmt::format(" --{} {}", on_cuda ? "gpus" : "ranks", plan.ranks);
  if (plan.ranks > plan.tensor_parallel)
    command += fmt::format(" --shard {}", name_of(plan.sharding));
  return command;
}

}  // namespace impel::cli
