#include "impel/trainer.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/format.h"
#include "impel/loader.h"
#include "jobs/energy_meter.h"
#include "jobs/pace.h"
#include "jobs/recorder.h"
#include "jobs/run_folder.h"
#include "jobs/run_plan.h"
#include "jobs/settings.h"
#include "runtime/arena.h"
#include "tensor/division.h"

namespace impel {
namespace {

// One call of `train`, from its checks to its result.
class Run {
 public:
  Run(const Training& training, const Placement& placement, Settings settings, RunFolder* folder);

  void restore(RunState saved);
  /// Compiles the run's programs, and says whether they keep within `limit`.
  [[nodiscard]] bool plan(int64_t limit);
  [[nodiscard]] TrainResult run();

 private:
  [[nodiscard]] int64_t epochs_done() const { return std::ssize(at_.history); }
  [[nodiscard]] int64_t epoch_end(int64_t epoch) const {
    return std::min(plan_.steps, epoch * loader_.batches());
  }
  /// Of a step of the present epoch.
  [[nodiscard]] int64_t samples_in(int64_t step) const {
    const int64_t taken = (step - 1 - epoch_end(epochs_done())) * plan_.batch_size;
    return std::min(plan_.batch_size, data_.train->size() - taken);
  }
  [[nodiscard]] bool out_of_patience() const {
    return options_.patience > 0 && epochs_done() - at_.best_epoch >= options_.patience;
  }
  [[nodiscard]] bool cancelled() const {
    return layout_.group.any(options_.cancelled && options_.cancelled());
  }
  [[nodiscard]] nn::NamedVariables held_state() const {
    return distributed::held(training_.saved_state());
  }

  [[nodiscard]] bool take_steps();
  void take_step(int64_t samples);
  void hear(const StepOutcome& outcome);
  void catch_up();
  [[nodiscard]] bool end_epoch();
  void note_if_best();
  [[nodiscard]] Progress progress(int64_t epoch, double loss) const;
  [[noreturn]] void diverge(std::string_view what) const;
  void check_finite() const;
  void share_statistics();
  void save();
  void save_model();
  [[nodiscard]] TrainResult result(Ending ending) const;

  const Training& training_;
  nn::Module& model_;
  nn::Optimizer& optimizer_;
  const Split& data_;
  const TrainOptions& options_;
  const distributed::Layout& layout_;
  RunFolder* folder_;
  Monitor monitor_;
  Loader loader_;
  TrainingStep step_;
  Evaluator evaluator_;
  TrainPlan plan_;
  Settings settings_;
  Position at_;            // Counts the steps that have been heard of, which a GPU may be ahead of.
  nn::NamedTensors best_;  // What this rank holds of the best epoch's weights.
  Pace pace_;
  std::optional<Recorder> recorder_;
  EnergyMeter energy_{plan_.device};
  std::unordered_map<const void*, uint64_t> first_versions_;
  int64_t saved_step_ = 0;
  int64_t saved_best_epoch_ = 0;  // Whose weights the folder's model has, if those of a best epoch.
};

// Micro-batches are cut on the host, so a batch that will be cut is not sent ahead.
LoaderOptions loading(const Training& training, const Device& device) {
  const TrainOptions& options = training.options;
  const int64_t micro = training.thrift.micro_batch_size;
  const bool cut = micro > 0 && micro < training.share_size();
  return {.batch_size = batch_size_of(options),
          .seed = options.seed,
          .device = cut ? std::nullopt : std::optional(device),
          .threads = device.threads(),
          .share = training.layout.column->rank,
          .shares = training.layout.column->size};
}

Run::Run(const Training& training, const Placement& placement, Settings settings, RunFolder* folder)
    : training_(training),
      model_(training.model),
      optimizer_(training.optimizer),
      data_(training.data),
      options_(training.options),
      layout_(training.layout),
      folder_(folder),
      monitor_(options_.monitor, training.task.metrics),
      loader_(data_.train, loading(training, placement.device)),
      step_(model_, optimizer_, training.task,
            training.step_options(options_for(placement, options_.execution))),
      evaluator_(model_, training.task, options_for(placement, options_.execution), layout_),
      plan_{placement.device, placement.reason, placement.precision, placement.deterministic},
      settings_(std::move(settings)) {
  plan_.steps = count_steps(data_.train->size(), options_);
  plan_.batch_size = batch_size_of(options_);
  plan_.epochs = ceil_div(plan_.steps, loader_.batches());
  plan_.ranks = layout_.group.size();
  plan_.tensor_parallel = layout_.row->size;
  plan_.sharding = layout_.sharding;
  plan_.monitor = monitor_.name();
  plan_.higher_is_better = monitor_.higher_is_better();
}

void Run::restore(RunState saved) {
  const std::string folder = options_.checkpoint.folder.string();
  // A run that stays on the CPU is promised the same bits, which depend on the threads.
  if (!plan_.device.is_gpu() && saved.placement.device == plan_.device.name() &&
      saved.placement.threads > 0 && layout_.group.rank() == 0 &&
      saved.placement.threads != plan_.device.threads()) {
    fail("cannot resume {}: the number of threads was {} and is now {}", folder,
         saved.placement.threads, plan_.device.threads());
  }
  if (const std::string changes = describe_changes(saved.settings, settings_); !changes.empty()) {
    fail("cannot resume {}: {}", folder, changes);
  }
  at_ = std::move(saved.position);
  const bool possible = epochs_done() <= plan_.epochs && at_.step >= epoch_end(epochs_done()) &&
                        at_.step <= epoch_end(epochs_done() + 1) && at_.best_epoch >= 0 &&
                        at_.best_epoch <= epochs_done();
  if (!possible) fail("cannot resume {}: its step and its epochs disagree", folder);
  try {
    nn::load_values(training_.saved_state(), saved.model);
    for (auto [name, variable] : model_.parameters()) {
      variable.set_trainable(std::ranges::find(saved.frozen, name) == saved.frozen.end());
    }
    optimizer_.load_state(saved.optimizer);
    step_.scaler().load_state(saved.scaler);
  } catch (const Error& error) {
    fail("cannot resume {}: {}", folder, error.what());
  }
  for (const auto& [name, variable] : training_.saved_state()) {
    if (saved.best.empty()) break;
    if (!saved.best.contains(name) || saved.best[name].type() != variable.type()) {
      fail("cannot resume {}: its best epoch has no '{}' of {}", folder, name, variable.type());
    }
    best_[name] = Variable(detail::held_part(variable, saved.best[name]));
  }
  plan_.steps_done = saved_step_ = at_.step;
}

bool Run::plan(int64_t limit) {
  const Workload workload = plan_run(training_, step_, evaluator_);
  const bool splits = step_.splits(plan_.batch_size);
  plan_.planned_bytes = plan_memory(training_, workload, plan_.device);
  plan_.memory_limit = limit;
  plan_.micro_batch_size = splits ? training_.thrift.micro_batch_size : 0;
  plan_.recompute = training_.thrift.recompute;
  plan_.splits_statistics = splits && workload.programs.front().program.keeps_statistics;
  return plan_.planned_bytes <= room_within(limit);
}

TrainResult Run::run() {
  distributed::synchronize(model_.state(), layout_);
  // A run that is resumed may have been killed between saving its state and its model.
  if (at_.step > 0) save_model();
  for (const auto& [name, variable] : model_.state()) {
    first_versions_[variable.id()] = variable.version();
  }
  if (options_.on_start) options_.on_start(plan_);

  pace_ = {};
  recorder_.emplace(layout_.group.rank() == 0 ? options_.checkpoint.folder : Path(), plan_,
                    epochs_done(), optimizer_);
  energy_ = EnergyMeter(plan_.device);
  while (epochs_done() < plan_.epochs && !out_of_patience()) {
    if (take_steps() && end_epoch()) continue;
    if (at_.step > saved_step_) save();
    return result(Ending::Cancelled);
  }
  if (!best_.empty()) nn::load_values(held_state(), best_);
  return result(epochs_done() < plan_.epochs ? Ending::StoppedEarly : Ending::Finished);
}

// Takes what is left of an epoch's steps. This and `end_epoch` return false if cancelled.
bool Run::take_steps() {
  const int64_t epoch = epochs_done() + 1;
  const int64_t every = options_.checkpoint.every;
  if (at_.step < epoch_end(epoch)) loader_.start(epoch - 1, at_.step - epoch_end(epoch - 1));
  for (int64_t step = at_.step + 1; step <= epoch_end(epoch) && !cancelled(); ++step) {
    take_step(samples_in(step));
    if (every > 0 && step % every == 0 && step < epoch_end(epoch)) {
      catch_up();
      save();
    }
  }
  catch_up();
  return at_.step == epoch_end(epoch);
}

void Run::take_step(int64_t samples) {
  const Tensors batch = pace_.wait_for([&] { return loader_.next().value(); });
  Tensors page = step_(batch, samples);
  energy_.poll();
  pace_.count_step(samples);
  step_.post(std::move(page), [&](const StepOutcome& outcome) { hear(outcome); });
}

void Run::hear(const StepOutcome& outcome) {
  ++at_.step;
  if (!std::isfinite(outcome.loss.sum)) diverge("the loss");
  if (outcome.stuck) diverge("even at the least loss scale, a gradient");
  at_.loss.add(outcome.loss);
  const Progress now = progress(epochs_done() + 1, at_.loss.mean());
  recorder_.value().count_step(now, outcome.loss, samples_in(at_.step));
  if (options_.on_step) options_.on_step(now);
}

void Run::catch_up() {
  step_.finish([&](const StepOutcome& outcome) { hear(outcome); });
  share_statistics();
  pace_.count_catching_up();
  recorder_.value().end_steps(progress(epochs_done() + 1, at_.loss.mean()));
}

// Where each rank keeps its own, rank 0's are the ones to validate with and to save.
void Run::share_statistics() {
  if (layout_.sync_batch_norm) return;
  nn::NamedVariables buffers = model_.state();
  const nn::NamedVariables parameters = model_.parameters();
  std::erase_if(buffers, [&](const nn::NamedVariable& each) {
    return std::ranges::count(parameters, each.name, &nn::NamedVariable::name) > 0;
  });
  distributed::synchronize(buffers, layout_);
}

bool Run::end_epoch() {
  Epoch epoch{.train_loss = at_.loss.mean()};
  if (data_.validation) {
    epoch.validation = evaluator_.run(data_.validation, training_.validation_batch_size(),
                                      [&] { return cancelled(); });
    if (!epoch.validation) return false;
    if (!std::isfinite(epoch.validation->loss)) diverge("the validation loss");
  }
  at_.history.push_back(epoch);
  at_.loss = {};
  if (epoch.validation) note_if_best();
  const Progress now = progress(epochs_done(), epoch.train_loss);
  recorder_.value().count_epoch(now, epoch);
  if (options_.on_epoch) options_.on_epoch(now, epoch);
  save();
  pace_.count_epoch_end();
  return true;
}

void Run::note_if_best() {
  if (at_.best_epoch > 0 && !monitor_.better(at_.history.back().validation.value(),
                                             at_.history[at_.best_epoch - 1].validation.value())) {
    return;
  }
  at_.best_epoch = epochs_done();
  if (options_.keep_best) best_ = nn::values_of(held_state());
}

Progress Run::progress(int64_t epoch, double loss) const {
  return {epoch, at_.step, loss, pace_.samples_per_second(),
          pace_.seconds_for(plan_.steps - at_.step, plan_.epochs - epochs_done())};
}

void Run::diverge(std::string_view what) const {
  const std::string kept =
      saved_step_ == 0 ? "" : fmt::format(" The checkpoint of step {} is kept.", saved_step_);
  fail<Diverged>("training diverged: {} is not finite at step {}.{} Try a lower learning rate{}.",
                 what, at_.step, kept, step_.scales_loss() ? ", or bf16 for its wider range" : "");
}

// A finite loss says nothing of the update that followed it. What the run never changed, such as a
// mask of infinities, is no sign of trouble.
void Run::check_finite() const {
  nn::NamedVariables changed = model_.state();
  std::erase_if(changed, [&](const nn::NamedVariable& named) {
    const auto first = first_versions_.find(named.variable.id());
    return first != first_versions_.end() && first->second == named.variable.version();
  });
  for (const auto& [name, variable] : optimizer_.state()) {
    changed.push_back({"the optimizer's " + name, variable});
  }
  const auto own = first_not_finite(distributed::held(changed), plan_.device);
  for (const std::string& spoilt : layout_.group.exchange(own.value_or(""))) {
    if (!spoilt.empty()) diverge(spoilt);
  }
}

void Run::save() {
  check_finite();
  if (folder_ == nullptr) return;
  const SavedPlacement placement{plan_.device.name(),   plan_.device.threads(), plan_.precision,
                                 plan_.deterministic,   plan_.micro_batch_size, plan_.ranks,
                                 plan_.tensor_parallel, plan_.sharding};
  const RunVariables variables{training_.saved_state(), optimizer_.state(), step_.scaler().state()};
  const auto own = [](const nn::NamedVariables& all) {
    return nn::values_of(distributed::held(all));
  };
  const RunState state{settings_,
                       placement,
                       at_,
                       frozen_parameters(model_),
                       own(variables.model),
                       own(variables.optimizer),
                       own(variables.scaler),
                       best_};
  folder_->save_state(encode(state, variables, layout_));
  saved_step_ = at_.step;
  save_model();
  recorder_.value().count_save();
}

void Run::save_model() {
  if (gathering_bytes(training_) > 0) runtime::Arena::vacate();
  if (best_.empty()) {
    folder_->save_model(nn::values_of(training_.saved_state()));
  } else if (saved_best_epoch_ != at_.best_epoch) {
    nn::NamedTensors weights;
    for (const auto& [name, variable] : training_.saved_state()) {
      weights[name] = detail::whole_from_held(variable, best_.at(name));
    }
    folder_->save_model(std::move(weights));
    saved_best_epoch_ = at_.best_epoch;
  }
}

TrainResult Run::result(Ending ending) const {
  TrainResult result{.ending = ending,
                     .plan = plan_,
                     .steps = at_.step,
                     .train_loss = at_.loss.mean(),
                     .history = at_.history,
                     .best_epoch = at_.best_epoch,
                     .data_wait_share = pace_.wait_share(),
                     .peak_bytes = layout_.world().largest(peak_bytes(plan_.device)),
                     .energy = energy_.read(),
                     .skipped_steps = step_.scaler().skipped().item<int64_t>()};
  if (step_.scales_loss()) result.loss_scale = step_.scaler().factor().item();
  if (epochs_done() > 0 && at_.step == epoch_end(epochs_done())) {
    result.train_loss = at_.history.back().train_loss;
    result.validation = at_.history.back().validation;
  }
  if (!best_.empty()) result.validation = at_.history.at(at_.best_epoch - 1).validation;
  return result;
}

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
  std::optional<Run> run;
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
