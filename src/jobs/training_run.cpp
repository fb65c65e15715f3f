#include "jobs/training_run.h"

#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/format.h"
#include "runtime/arena.h"
#include "tensor/division.h"

namespace impel {
namespace {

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

}  // namespace

TrainingRun::TrainingRun(const Training& training, const Placement& placement, Settings settings,
                         RunFolder* folder)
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
      plan_{placement},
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

void TrainingRun::restore(RunState saved) {
  const std::string folder = options_.checkpoint.folder.string();
  // A run that stays on the CPU is promised the same bits, which depend on the threads.
  if (!plan_.placement.device.is_gpu() && saved.placement.device == plan_.placement.device.name() &&
      saved.placement.threads > 0 && layout_.group.rank() == 0 &&
      saved.placement.threads != plan_.placement.device.threads()) {
    fail("cannot resume {}: the number of threads was {} and is now {}", folder,
         saved.placement.threads, plan_.placement.device.threads());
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

bool TrainingRun::plan(int64_t limit) {
  const Workload workload = plan_run(training_, step_, evaluator_);
  const bool splits = step_.splits(plan_.batch_size);
  plan_.planned_bytes = plan_memory(training_, workload, plan_.placement.device);
  plan_.memory_limit = limit;
  plan_.micro_batch_size = splits ? training_.thrift.micro_batch_size : 0;
  plan_.recompute = training_.thrift.recompute;
  plan_.splits_statistics = splits && workload.programs.front().program.keeps_statistics;
  return plan_.planned_bytes <= room_within(limit);
}

TrainResult TrainingRun::run() {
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
  energy_ = EnergyMeter(plan_.placement.device);
  while (epochs_done() < plan_.epochs && !out_of_patience()) {
    if (take_steps() && end_epoch()) continue;
    if (at_.step > saved_step_) save();
    return result(Ending::Cancelled);
  }
  if (!best_.empty()) nn::load_values(held_state(), best_);
  return result(epochs_done() < plan_.epochs ? Ending::StoppedEarly : Ending::Finished);
}

// Takes what is left of an epoch's steps. This and `end_epoch` return false if cancelled.
bool TrainingRun::take_steps() {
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

void TrainingRun::take_step(int64_t samples) {
  const Tensors batch = pace_.wait_for([&] { return loader_.next().value(); });
  Tensors page = step_(batch, samples);
  energy_.poll();
  pace_.count_step(samples);
  step_.post(std::move(page), [&](const StepOutcome& outcome) { hear(outcome); });
}

void TrainingRun::hear(const StepOutcome& outcome) {
  ++at_.step;
  if (!std::isfinite(outcome.loss.sum)) diverge("the loss");
  if (outcome.stuck) diverge("even at the least loss scale, a gradient");
  at_.loss.add(outcome.loss);
  const Progress now = progress(epochs_done() + 1, at_.loss.mean());
  recorder_.value().count_step(now, outcome.loss, samples_in(at_.step));
  if (options_.on_step) options_.on_step(now);
}

void TrainingRun::catch_up() {
  step_.finish([&](const StepOutcome& outcome) { hear(outcome); });
  share_statistics();
  pace_.count_catching_up();
  recorder_.value().end_steps(progress(epochs_done() + 1, at_.loss.mean()));
}

// Where each rank keeps its own, rank 0's are the ones to validate with and to save.
void TrainingRun::share_statistics() {
  if (layout_.sync_batch_norm) return;
  nn::NamedVariables buffers = model_.state();
  const nn::NamedVariables parameters = model_.parameters();
  std::erase_if(buffers, [&](const nn::NamedVariable& each) {
    return std::ranges::count(parameters, each.name, &nn::NamedVariable::name) > 0;
  });
  distributed::synchronize(buffers, layout_);
}

bool TrainingRun::end_epoch() {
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

void TrainingRun::note_if_best() {
  if (at_.best_epoch > 0 && !monitor_.better(at_.history.back().validation.value(),
                                             at_.history[at_.best_epoch - 1].validation.value())) {
    return;
  }
  at_.best_epoch = epochs_done();
  if (options_.keep_best) best_ = nn::values_of(held_state());
}

Progress TrainingRun::progress(int64_t epoch, double loss) const {
  return {epoch, at_.step, loss, pace_.samples_per_second(),
          pace_.seconds_for(plan_.steps - at_.step, plan_.epochs - epochs_done())};
}

void TrainingRun::diverge(std::string_view what) const {
  const std::string kept =
      saved_step_ == 0 ? "" : fmt::format(" The checkpoint of step {} is kept.", saved_step_);
  fail<Diverged>("training diverged: {} is not finite at step {}.{} Try a lower learning rate{}.",
                 what, at_.step, kept, step_.scales_loss() ? ", or bf16 for its wider range" : "");
}

// A finite loss says nothing of the update that followed it. What the run never changed, such as a
// mask of infinities, is no sign of trouble.
void TrainingRun::check_finite() const {
  nn::NamedVariables changed = model_.state();
  std::erase_if(changed, [&](const nn::NamedVariable& named) {
    const auto first = first_versions_.find(named.variable.id());
    return first != first_versions_.end() && first->second == named.variable.version();
  });
  for (const auto& [name, variable] : optimizer_.state()) {
    changed.push_back({"the optimizer's " + name, variable});
  }
  const auto own = first_not_finite(distributed::held(changed), plan_.placement.device);
  for (const std::string& spoilt : layout_.group.exchange(own.value_or(""))) {
    if (!spoilt.empty()) diverge(spoilt);
  }
}

void TrainingRun::save() {
  check_finite();
  if (folder_ == nullptr) return;
  const SavedPlacement placement{plan_.placement.device.name(), plan_.placement.device.threads(),
                                 plan_.placement.precision,     plan_.placement.deterministic,
                                 plan_.micro_batch_size,        plan_.ranks,
                                 plan_.tensor_parallel,         plan_.sharding};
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

void TrainingRun::save_model() {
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

TrainResult TrainingRun::result(Ending ending) const {
  TrainResult result{.ending = ending,
                     .plan = plan_,
                     .steps = at_.step,
                     .train_loss = at_.loss.mean(),
                     .history = at_.history,
                     .best_epoch = at_.best_epoch,
                     .data_wait_share = pace_.wait_share(),
                     .peak_bytes = layout_.world().largest(peak_bytes(plan_.placement.device)),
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

}  // namespace impel
