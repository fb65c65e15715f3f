#include "jobs/step.h"

#include <unordered_set>

#include "base/fail.h"
#include "base/format.h"
#include "impel/gradient.h"
#include "impel/ops.h"

namespace impel {

TrainingStep::TrainingStep(nn::Module& model, nn::Optimizer& optimizer, Task task,
                           const StepOptions& options)
    : model_(model),
      optimizer_(optimizer),
      task_(std::move(task)),
      options_(options),
      generator_(options.seed),
      accumulator_(optimizer.parameters()),
      whole_(compile([this](const Tensors& batch) { return trace_whole(batch); }, options.compile)),
      accumulate_(
          compile([this](const Tensors& part) { return trace_part(part); }, options.compile)),
      apply_(compile([this] { update(accumulator_.take()); }, options.compile)) {}

bool TrainingStep::splits(int64_t samples) const {
  return options_.micro_batch_size > 0 && samples > options_.micro_batch_size;
}

nn::Loss TrainingStep::loss_of(const Tensors& batch, const Tensor& first_sample) {
  generator_.seek(optimizer_.steps(), first_sample);
  const WatchVariables watch;
  const Tensors loss = to_results(task_.loss(output_for(task_, batch), batch.back()));
  check_named(watch.read());
  return {loss[0], loss[1]};
}

// A weight that visit() forgot would quietly be neither trained nor saved.
void TrainingStep::check_named(const Variables& used) const {
  std::unordered_set<const void*> named;
  for (const auto& [name, variable] : model_.state()) named.insert(variable.id());
  for (const auto& [name, variable] : optimizer_.parameters()) {
    if (named.contains(variable.id()) || !variable.trainable()) continue;
    fail(
        "the optimizer's '{}' is not one of the model's variables. Make the optimizer from this "
        "model, after replacing or tying any weights.",
        name);
  }
  for (const auto& [name, variable] : optimizer_.state()) named.insert(variable.id());
  for (const Variable& variable : used) {
    if (named.contains(variable.id()) || !variable.trainable()) continue;
    fail(
        "the model uses a variable {} that its visit() does not name, so it would be neither "
        "trained nor saved. Name it there, or freeze it if it is meant to stay as it is.",
        variable.type());
  }
}

void TrainingStep::update(const Tensors& grads) {
  optimizer_.update(options_.clip > 0 ? nn::clip_by_global_norm(grads, options_.clip) : grads);
}

Tensors TrainingStep::trace_whole(const Tensors& batch) {
  const auto objective = [&] {
    const nn::Loss loss = loss_of(batch, zeros({}, DType::I64));
    return Tensors{loss.mean(), loss.sum, loss.count};
  };
  ValueAndGrad result = value_and_grad(objective, optimizer_.trainable())();
  update(result.grads);
  return std::move(result.extras);
}

// After the fields comes the place of the part's first sample in the whole batch.
Tensors TrainingStep::trace_part(Tensors arguments) {
  const Tensor first_sample = arguments.back();
  arguments.pop_back();
  return to_results(accumulator_.add([&] { return loss_of(arguments, first_sample); }));
}

std::vector<ProgramInfo> TrainingStep::plan(const std::vector<TensorType>& fields,
                                            int64_t samples) const {
  const UseGenerator random(generator_);
  if (!splits(samples)) return {whole_.plan(batch_types(fields, samples))};
  std::vector<TensorType> part = batch_types(fields, options_.micro_batch_size);
  part.push_back({DType::I64, {}});
  return {accumulate_.plan(part), apply_.plan({})};
}

Tally TrainingStep::operator()(const Tensors& batch) const {
  const UseGenerator random(generator_);
  const int64_t samples = batch.front().dim(0);
  if (!splits(samples)) return to_tally(whole_(batch));

  Tally loss;
  for (int64_t first = 0; first < samples; first += options_.micro_batch_size) {
    Tensors part = part_of(batch, first, options_.micro_batch_size);
    part.push_back(scalar(first));
    loss.add(to_tally(accumulate_(part)));
  }
  apply_();
  return loss;
}

}  // namespace impel
