// Sets a run up: its ranks agree, and it is placed and made to fit.
#include "impel/trainer.h"

#include "jobs/training_run.h"
#include "tensor/division.h"

namespace impel {
namespace {

// Ranks that differ would hang, or worse, train on in silence.
Settings agreed_settings(const Training& training) {
  const auto& [model, optimizer, task, data, options, thrift, layout] = training;
  const ProcessGroup& group = options.parallel.group;
  if (options.checkpoint.folder.empty() && group.size() == 1) return {};
  Settings settings = settings_of(model, optimizer, task, data, options);
  Facts facts = facts_of(model, options);
  facts.insert(settings.chosen.begin(), settings.chosen.end());
  agree(group, std::move(facts));
  agree(group, settings.derived);
  return settings;
}

// Threads, micro-batches and sharding change the last bits of a sum, so a run that is resumed on
// the same ranks keeps to those that it had. On other ranks it is promised less, and chooses anew.
void keep_to(SavedPlacement& had, Training& training) {
  distributed::Layout& layout = training.layout;
  if (had.ranks != layout.group.size() || had.tensor_parallel != layout.row->size) {
    had.threads = 0;
    return;
  }
  layout.sharding = training.options.parallel.sharding.value_or(had.sharding);
  if (training.options.micro_batch_size > 0) return;
  training.thrift.micro_batch_size =
      had.micro_batch_size > 0 ? had.micro_batch_size : training.share_size();
}

Placement place_run(const Training& training, const SavedPlacement* had) {
  const TrainOptions& options = training.options;
  Execution execution = options.execution;
  if (had != nullptr && execution.threads == 0) execution.threads = had->threads;
  execution = for_rank(std::move(execution), training.layout.group);
  // The ranks of a row each work out the gradients of what they all keep, and must not drift apart.
  execution.deterministic = execution.deterministic || training.layout.row->size > 1;
  Placement placement = had != nullptr
                            ? place_again(execution, *had, options.checkpoint.folder.string())
                            : place(execution, [&](const CompileOptions& compiling) {
                                return plan_run(training, compiling);
                              });
  agree(training.layout.group, facts_of(placement));
  return placement;
}

}  // namespace

TrainResult train(nn::Module& model, nn::Optimizer& optimizer, const Task& task, const Split& data,
                  const TrainOptions& options) {
  const Clock::time_point start = Clock::now();
  check_run(optimizer, task, data, options);
  const Task completed = complete(task, model);
  Training training{model, optimizer, completed, data, options};
  const Settings settings = agreed_settings(training);
  distributed::Layout& layout = training.layout = distributed::Layout(options.parallel);
  distributed::divide_layers(model, layout.row);

  std::optional<RunFolder> folder;
  if (!options.checkpoint.folder.empty()) folder.emplace(options.checkpoint, layout.group);
  std::optional<RunState> saved = folder ? folder->take_saved() : std::nullopt;
  if (saved) keep_to(saved->placement, training);
  const UseMode mode(model, true);
  distributed::distribute(model, optimizer, layout);
  const Placement placement = place_run(training, saved ? &saved->placement : nullptr);

  const UseDevice host(host_of(placement.device));
  const int64_t limit = memory_limit(options, placement.device);
  std::optional<TrainingRun> run;
  const auto prepare = [&] {
    run.reset();
    distributed::distribute(model, optimizer, layout);
    run.emplace(training, placement, settings, folder ? &*folder : nullptr);
    if (saved) run->restore(*saved);
    return run->plan(limit);
  };
  bool fits = prepare();
  while (!fits && !options.parallel.sharding && layout.column->size > 1 &&
         layout.sharding != Sharding::Weights) {
    layout.sharding = static_cast<Sharding>(static_cast<int>(layout.sharding) + 1);
    fits = prepare();
  }
  if (!fits) {
    run.reset();
    training.thrift = fit_run(training, options_for(placement, options.execution), limit);
    std::ignore = prepare();
  }
  saved.reset();
  TrainResult result = run.value().run();
  result.seconds = seconds_since(start);
  return result;
}

}  // namespace impel
