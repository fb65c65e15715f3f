#include "impel/trainer.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/machine.h"
#include "impel/loader.h"
#include "impel/ops.h"
#include "jobs/evaluator.h"
#include "jobs/pace.h"
#include "jobs/run_folder.h"
#include "jobs/settings.h"
#include "jobs/step.h"

namespace impel {
namespace {

int64_t bytes_of(const nn::NamedVariables& variables) {
  int64_t bytes = 0;
  for (const auto& [name, variable] : variables) bytes += variable.type().bytes();
  return bytes;
}

// Programs of one model share its variables and one arena.
int64_t bytes_of(const std::vector<ProgramInfo>& programs) {
  ProgramInfo shared;
  for (const ProgramInfo& program : programs) {
    shared.variable_bytes = std::max(shared.variable_bytes, program.variable_bytes);
    shared.argument_bytes = std::max(shared.argument_bytes, program.argument_bytes);
    shared.arena_bytes = std::max(shared.arena_bytes, program.arena_bytes);
  }
  return shared.total_bytes();
}

// One call of `train`, from its checks to its result.
class Run {
 public:
  Run(nn::Module& model, nn::Optimizer& optimizer, const Task& task, const Split& data,
      const TrainOptions& options, const CompileOptions& compiling, RunFolder* folder)
      : model_(model),
        optimizer_(optimizer),
        data_(data),
        options_(options),
        folder_(folder),
        monitor_(options.monitor, task.metrics),
        loader_(data.train, {.batch_size = options.batch_size, .seed = options.seed}),
        step_(model, optimizer, task,
              {options.micro_batch_size, options.clip, options.seed, compiling}),
        evaluator_(model, task, compiling) {
    plan_.device = *compiling.device;
    plan_.steps = count_steps(data.train->size(), options);
    plan_.epochs = ceil_div(plan_.steps, loader_.batches());
    if (folder != nullptr) {
      settings_ = settings_of(model, optimizer, task, data, options, plan_.device);
    }
  }

  void restore(RunState saved);
  [[nodiscard]] TrainResult run();

 private:
  [[nodiscard]] int64_t epochs_done() const { return std::ssize(at_.history); }
  [[nodiscard]] int64_t epoch_end(int64_t epoch) const {
    return std::min(plan_.steps, epoch * loader_.batches());
  }
  [[nodiscard]] bool out_of_patience() const {
    return options_.patience > 0 && epochs_done() - at_.best_epoch >= options_.patience;
  }
  [[nodiscard]] bool cancelled() const { return options_.cancelled && options_.cancelled(); }
  [[nodiscard]] int64_t validation_batch_size() const {
    const int64_t micro = options_.micro_batch_size;
    return micro > 0 ? std::min(micro, options_.batch_size) : options_.batch_size;
  }

  [[nodiscard]] std::vector<ProgramInfo> plan_programs() const;
  [[nodiscard]] int64_t plan_memory() const;
  [[nodiscard]] bool take_steps();
  [[nodiscard]] bool end_epoch();
  void note_if_best();
  [[nodiscard]] Progress progress(int64_t epoch, double loss) const;
  [[noreturn]] void diverge(std::string_view what) const;
  void check_finite() const;
  void save();
  void save_model();
  [[nodiscard]] TrainResult result(Ending ending) const;

  nn::Module& model_;
  nn::Optimizer& optimizer_;
  const Split& data_;
  const TrainOptions& options_;
  RunFolder* folder_;
  Monitor monitor_;
  Loader loader_;
  TrainingStep step_;
  Evaluator evaluator_;
  TrainPlan plan_;
  Settings settings_;
  Position at_;
  nn::NamedTensors best_;
  Pace pace_;
  std::unordered_map<const void*, uint64_t> first_versions_;
  int64_t saved_step_ = 0;
  int64_t saved_best_epoch_ = 0;  // Whose weights the folder's model has, if those of a best epoch.
};

void Run::restore(RunState saved) {
  const std::string folder = options_.checkpoint.folder.string();
  if (const std::string changes = describe_changes(saved.settings, settings_); !changes.empty()) {
    fail("cannot resume {}: {}", folder, changes);
  }
  at_ = std::move(saved.position);
  const bool possible = epochs_done() <= plan_.epochs && at_.step >= epoch_end(epochs_done()) &&
                        at_.step <= epoch_end(epochs_done() + 1) && at_.best_epoch >= 0 &&
                        at_.best_epoch <= epochs_done();
  if (!possible) fail("cannot resume {}: its step and its epochs disagree", folder);
  try {
    model_.load_state(saved.model);
    for (auto [name, variable] : model_.parameters()) {
      variable.set_trainable(std::ranges::find(saved.frozen, name) == saved.frozen.end());
    }
    optimizer_.load_state(saved.optimizer);
  } catch (const Error& error) {
    fail("cannot resume {}: {}", folder, error.what());
  }
  best_ = std::move(saved.best);
  plan_.steps_done = saved_step_ = at_.step;
  // The run may have been killed between saving its state and its model.
  save_model();
}

// Compiling them all now means that a fault in any is met before the first step.
std::vector<ProgramInfo> Run::plan_programs() const {
  const std::vector<TensorType> fields = data_.train->fields();
  const int64_t samples = data_.train->size();
  std::vector<ProgramInfo> programs = step_.plan(fields, std::min(options_.batch_size, samples));
  const int64_t last_batch = samples % options_.batch_size;
  if (last_batch > 0 && plan_.steps >= loader_.batches()) {
    std::ranges::copy(step_.plan(fields, last_batch), std::back_inserter(programs));
  }
  if (data_.validation) {
    const int64_t batch_size = std::min(validation_batch_size(), data_.validation->size());
    programs.push_back(evaluator_.plan(batch_types(data_.validation->fields(), batch_size)));
  }
  return programs;
}

int64_t Run::plan_memory() const {
  int64_t bytes = bytes_of(plan_programs()) + loader_.prefetch_bytes();
  if (data_.validation) {
    bytes += Loader(data_.validation, {.batch_size = validation_batch_size()}).prefetch_bytes();
  }
  const int64_t weights = bytes_of(model_.state());
  const int64_t best = data_.validation && options_.keep_best ? weights : 0;
  // A save maps the state that it has written, to take its checksum.
  const int64_t saving = folder_ == nullptr ? 0 : weights + best + bytes_of(optimizer_.state());
  return resident_bytes() + bytes + best + saving;
}

TrainResult Run::run() {
  plan_.planned_bytes = plan_memory();
  check_fits(plan_.planned_bytes, plan_.device);
  for (const auto& [name, variable] : model_.state()) {
    first_versions_[variable.id()] = variable.version();
  }
  if (options_.on_start) options_.on_start(plan_);

  pace_ = {};
  while (epochs_done() < plan_.epochs && !out_of_patience()) {
    if (take_steps() && end_epoch()) continue;
    if (at_.step > saved_step_) save();
    return result(Ending::Cancelled);
  }
  if (!best_.empty()) model_.load_state(best_);
  return result(epochs_done() < plan_.epochs ? Ending::StoppedEarly : Ending::Finished);
}

// Takes what is left of an epoch's steps. This and `end_epoch` return false if cancelled.
bool Run::take_steps() {
  const int64_t epoch = epochs_done() + 1;
  const int64_t every = options_.checkpoint.every;
  if (at_.step < epoch_end(epoch)) loader_.start(epoch - 1, at_.step - epoch_end(epoch - 1));
  while (at_.step < epoch_end(epoch)) {
    if (cancelled()) return false;
    const Tensors batch = loader_.next().value();
    const Tally loss = step_(batch);
    ++at_.step;
    if (!std::isfinite(loss.sum)) diverge("the loss");
    at_.loss.add(loss);
    pace_.count_step(batch.front().dim(0));
    if (options_.on_step) options_.on_step(progress(epoch, at_.loss.mean()));
    if (every > 0 && at_.step % every == 0 && at_.step < epoch_end(epoch)) save();
  }
  return true;
}

bool Run::end_epoch() {
  Epoch epoch{.train_loss = at_.loss.mean()};
  if (data_.validation) {
    epoch.validation =
        evaluator_.run(data_.validation, validation_batch_size(), options_.cancelled);
    if (!epoch.validation) return false;
    if (!std::isfinite(epoch.validation->loss)) diverge("the validation loss");
  }
  at_.history.push_back(epoch);
  at_.loss = {};
  if (epoch.validation) note_if_best();
  if (options_.on_epoch) options_.on_epoch(progress(epochs_done(), epoch.train_loss), epoch);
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
  if (options_.keep_best) best_ = nn::values_of(model_.state());
}

Progress Run::progress(int64_t epoch, double loss) const {
  return {epoch, at_.step, loss, pace_.samples_per_second(),
          pace_.seconds_for(plan_.steps - at_.step, plan_.epochs - epochs_done())};
}

void Run::diverge(std::string_view what) const {
  const std::string kept =
      saved_step_ == 0 ? "" : fmt::format(" The checkpoint of step {} is kept.", saved_step_);
  fail<RunError>("training diverged: {} is not finite at step {}.{} Try a lower learning rate.",
                 what, at_.step, kept);
}

// A finite loss says nothing of the update that followed it. What the run never changed, such as a
// mask of infinities, is no sign of trouble.
void Run::check_finite() const {
  for (const auto& [name, variable] : model_.state()) {
    const auto first = first_versions_.find(variable.id());
    if (first != first_versions_.end() && first->second == variable.version()) continue;
    if (!all_finite(variable.value())) diverge(name);
  }
  for (const auto& [name, variable] : optimizer_.state()) {
    if (!all_finite(variable.value())) diverge("the optimizer's " + name);
  }
}

void Run::save() {
  check_finite();
  if (folder_ == nullptr) return;
  folder_->save_state({settings_, plan_.device.name(), plan_.device.threads(), at_,
                       frozen_parameters(model_), nn::values_of(model_.state()),
                       nn::values_of(optimizer_.state()), best_});
  saved_step_ = at_.step;
  save_model();
}

void Run::save_model() {
  if (best_.empty()) {
    folder_->save_model(nn::values_of(model_.state()));
  } else if (saved_best_epoch_ != at_.best_epoch) {
    folder_->save_model(best_);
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
                     .peak_bytes = peak_resident_bytes()};
  if (epochs_done() > 0 && at_.step == epoch_end(epochs_done())) {
    result.train_loss = at_.history.back().train_loss;
    result.validation = at_.history.back().validation;
  }
  if (!best_.empty()) result.validation = at_.history.at(at_.best_epoch - 1).validation;
  return result;
}

}  // namespace

TrainResult train(nn::Module& model, nn::Optimizer& optimizer, const Task& task, const Split& data,
                  const TrainOptions& options) {
  const Clock::time_point start = Clock::now();
  check_run(optimizer, task, data, options);
  const Task completed = complete(task, model);

  std::optional<RunFolder> folder;
  if (!options.checkpoint.folder.empty()) folder.emplace(options.checkpoint);
  std::optional<RunState> saved = folder ? folder->take_saved() : std::nullopt;
  const CompileOptions compiling = resolve(
      options.execution, saved ? Device::parse(saved->device, saved->threads) : default_device());

  const UseDevice device(*compiling.device);
  const UseMode mode(model, true);
  Run run(model, optimizer, completed, data, options, compiling, folder ? &*folder : nullptr);
  if (saved) run.restore(std::move(*saved));
  TrainResult result = run.run();
  result.seconds = seconds_since(start);
  return result;
}

}  // namespace impel
