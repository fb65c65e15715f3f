#include "jobs/commands/plan/sketch.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/machine.h"
#include "distributed/replica.h"
#include "impel/loader.h"
#include "impel/onnx.h"
#include "impel/ops.h"
#include "jobs/run_plan.h"
#include "nn/named.h"
#include "tensor/division.h"

namespace impel::planning {
namespace {

constexpr int64_t kDefaultSteps = 1000;

// Enough of the data to know its pace and its lengths.
constexpr int64_t kMostSampledAtOnce = 128;
constexpr size_t kMostSampledBatches = 64;
constexpr double kMostSamplingSeconds = 0.3;

int64_t bytes_in(const nn::NamedVariables& variables) {
  return variable_bytes(distributed::held(nn::without_repeats(variables)));
}

TrainJob without_weights(TrainJob job) {
  job.hub.files = ModelFiles::AllButWeights;
  if (const Path path(job.model); path.extension() == ".json" && is_file(path)) {
    if (path.filename() != "config.json")
      fail("{}: a model's config must be named config.json", job.model);
    job.model = path.has_parent_path() ? path.parent_path().string() : ".";
  }
  return job;
}

void adapt(nn::Module& model, const nn::LoraOptions& lora) {
  if (auto* language = dynamic_cast<LanguageModel*>(&model)) return language->add_lora(lora);
  auto* graph = dynamic_cast<OnnxModel*>(&model);
  if (graph == nullptr) fail("--lora is for a language model or an ONNX model");
  graph->add_lora(lora);
}

// Only the shapes of its state, and the work of its update, matter here.
std::unique_ptr<nn::Optimizer> optimizer_named(const std::string& name, nn::Module& model) {
  if (name == "adamw") return std::make_unique<nn::AdamW>(model.parameters());
  if (name == "lamb") return std::make_unique<nn::LAMB>(model.parameters());
  if (name == "lars") return std::make_unique<nn::LARS>(model.parameters());
  if (name != "sgd") fail("there is no optimizer '{}'. Use adamw, sgd, lamb or lars.", name);
  return std::make_unique<nn::SGD>(model.parameters(), nn::SGDOptions{.momentum = 0.9});
}

std::string key_of(const Spread& spread) {
  return fmt::format("{} {} {}", spread.replicas, spread.tensor_parallel, name_of(spread.sharding));
}

}  // namespace

ProcessGroup absent_neighbours(int64_t size) {
  const auto ranks = static_cast<int>(size);
  return detail::GroupState::wrap({.team = runtime::absent_team(ranks),
                                   .local_size = ranks,
                                   .cores = std::max(1, usable_cores() / ranks)});
}

Sketch::Sketch(const PlanJob& job) : mode_(job.mode), parallel_(job.work.options.parallel) {
  const UseGenerator random{Generator(0)};
  if (job.work.data.empty() && job.work.arrays.empty()) {
    take_shapes(job);
  } else if (job.mode != "train" || job.length) {
    fail("--mode and --seq-len are for a plan without --data; with it, use --max-length");
  } else {
    TrainJob work = without_weights(job.work);
    if (!job.optimizer.empty()) work.optimizer = job.optimizer;
    take_data(work);
  }
  parameters = subject_.model->parameter_count();
  if (mode_ != "train") return;
  optimizer = ready_ ? ready_->job.optimizer : job.optimizer;
  if (!optimizer.empty()) return;
  optimizer = dynamic_cast<nn::SGD*>(subject_.optimizer.get()) != nullptr ? "sgd" : "adamw";
}

void Sketch::take_shapes(const PlanJob& job) {
  const TrainJob work = without_weights(job.work);
  if (work.options.epochs) fail("--epochs needs --data; without it, give --steps");
  subject_ = subject_of({.model = work.model,
                         .mode = job.mode,
                         .batch_size = work.options.batch_size,
                         .length = job.length,
                         .image_size = work.image.size,
                         .steps = work.options.steps,
                         .hub = work.hub});
  if (work.lora) adapt(*subject_.model, *work.lora);
  if (work.lora || !job.optimizer.empty()) {
    subject_.optimizer =
        optimizer_named(job.optimizer.empty() ? "adamw" : job.optimizer, *subject_.model);
  }
  fields_ = usual_fields_ = fields_of(subject_.batch);
  // With no batch size, each replica takes the usual one.
  batch_size = work.options.batch_size.value_or(subject_.batch[0].dim(0) *
                                                (job.ranks / parallel_.tensor_parallel));
  steps = work.options.steps.value_or(kDefaultSteps);
}

void Sketch::take_data(const TrainJob& job) {
  Preparation& ready = ready_.emplace(job);
  const TrainOptions& options = ready.job.options;
  const Split& data = ready.course.data;
  nn::Module& model = *ready.course.model;
  if (!model.training()) model.set_training(true);
  subject_ = {ready.course.model, complete(ready.course.task, model), std::move(ready.optimizer)};
  clip_ = options.clip.value_or(0);
  fields_ = data.train->fields();
  steps = count_steps(data.train->size(), options);
  batch_size = std::min(batch_size_of(options), data.train->size());

  const int64_t epochs = ceil_div(steps, ceil_div(data.train->size(), batch_size));
  feed = {.validation_samples = data.validation ? epochs * data.validation->size() : 0};
  sample(data.train);
}

void Sketch::sample(const DatasetPtr& data) {
  Loader loader(data, {.batch_size = std::min(batch_size, kMostSampledAtOnce)});
  const Clock::time_point start = Clock::now();
  std::vector<Fields> seen;
  double samples = 0;
  double bytes = 0;
  while (const std::optional<Tensors> batch = loader.next()) {
    seen.push_back(fields_of(*batch));
    samples += static_cast<double>(batch->front().dim(0));
    bytes += static_cast<double>(total_bytes(seen.back()));
    if (seen.size() == kMostSampledBatches || seconds_since(start) > kMostSamplingSeconds) break;
  }
  feed.core_seconds_per_sample = seconds_since(start) * usable_cores() / samples;
  usual_fields_ = std::ranges::min(seen, {}, [&](const Fields& fields) {
    return std::abs(static_cast<double>(total_bytes(fields)) -
                    bytes / static_cast<double>(seen.size()));
  });
}

void Sketch::arrange(const Spread& spread) {
  if (spread_ == spread) return;
  spread_.reset();
  const bool trains = mode_ == "train";
  nn::NamedVariables variables = subject_.model->state();
  if (trains) std::ranges::copy(subject_.optimizer->state(), std::back_inserter(variables));
  for (const auto& [name, variable] : variables) detail::drop_pieces(variable);

  // Replicas that do not train have nothing to say to one another.
  parallel_.group = absent_neighbours(trains ? spread.ranks() : spread.tensor_parallel);
  parallel_.tensor_parallel = static_cast<int>(spread.tensor_parallel);
  parallel_.sharding = spread.sharding;
  layout_ = distributed::Layout(parallel_);
  if (trains) {
    distributed::distribute(*subject_.model, *subject_.optimizer, layout_);
  } else {
    distributed::divide_layers(*subject_.model, layout_.row);
  }
  spread_ = spread;
}

const Holdings& Sketch::holdings(const Spread& spread) {
  const std::string key = key_of(spread);
  if (const auto known = held_.find(key); known != held_.end()) return known->second;
  arrange(spread);
  Holdings& own = held_[key] = {.weights = bytes_in(subject_.model->state())};
  if (mode_ != "train") return own;
  own.optimizer = bytes_in(subject_.optimizer->state());
  const distributed::Replica replica(*subject_.optimizer, layout_);
  const bool sums_shares = spread.sharding >= Sharding::Gradients;
  for (const Variable& each :
       nn::trainable_of(sums_shares ? replica.shares() : replica.parameters())) {
    own.sums += each.type().bytes();
  }
  if (!ready_) return own;
  const Training training{*subject_.model,
                          *subject_.optimizer,
                          subject_.task,
                          ready_->course.data,
                          ready_->job.options,
                          {},
                          layout_};
  own.best = best_bytes(training);
  own.prefetch = prefetch_bytes(training);
  own.gathering = gathering_bytes(training);
  return own;
}

const Workload& Sketch::step(const CompileOptions& compiling, const Spread& spread, int64_t samples,
                             Thrift thrift, bool usual) {
  if (thrift.micro_batch_size >= samples) thrift.micro_batch_size = 0;
  if (mode_ != "train") thrift.recompute = Recompute::None;
  usual = usual && usual_fields_ != fields_;
  const AbsentGpu absent = compiling.absent_gpu.value_or(AbsentGpu{0});
  const std::string key = fmt::format("{} {} {} {} {} {} {} {} {}", compiling.device.value().name(),
                                      absent.architecture, absent.cache_bytes,
                                      name_of(compiling.precision), key_of(spread), samples,
                                      thrift.micro_batch_size, name_of(thrift.recompute), usual);
  if (const auto known = compiled_.find(key); known != compiled_.end()) return known->second;
  CompileOptions options = compiling;
  options.recompute = thrift.recompute;
  // As the trainer has it, so that the ranks of a row do not drift apart.
  if (mode_ == "train" && spread.tensor_parallel > 1) options.deterministic = true;
  arrange(spread);
  Workload work =
      compile_step(options, usual ? usual_fields_ : fields_, samples, thrift.micro_batch_size);
  return compiled_[key] = std::move(work);
}

Workload Sketch::compile_step(const CompileOptions& compiling, const Fields& fields,
                              int64_t samples, int64_t micro_batch_size) {
  const int64_t part = micro_batch_size > 0 ? micro_batch_size : samples;
  std::vector<ProgramInfo> programs;
  if (mode_ == "train") {
    programs = TrainingStep(*subject_.model, *subject_.optimizer, subject_.task,
                            {micro_batch_size, clip_, 0, compiling, layout_})
                   .plan(fields, samples * layout_.column->size);
  } else {
    subject_.batch.clear();
    for (const auto& [dtype, shape] : batch_types(fields, part)) {
      subject_.batch.push_back(zeros(shape, dtype));
    }
    programs = {(mode_ == "decode" ? decoding_step : forward_step)(subject_, compiling).program};
  }
  Workload work{{{std::move(programs[0]), ceil_div(samples, part),
                  mode_ == "decode" ? 0 : total_bytes(batch_types(fields, part))}}};
  if (programs.size() > 1) work.programs.push_back({std::move(programs[1])});
  return work;
}

}  // namespace impel::planning
