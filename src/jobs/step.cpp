#include "jobs/step.h"

#include <unordered_set>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/format.h"
#include "data/share.h"
#include "impel/ops.h"
#include "nn/gradients.h"
#include "nn/named.h"
#include "tensor/collectives.h"
#include "tensor/division.h"
#include "tensor/watch.h"

namespace impel {
namespace {

// In place of the first sample's number, on a rank that has none left. It runs one all the same, to
// take part in the collectives, and that one counts for nothing.
constexpr int64_t kStandIn = -1;

// The loss's sum and count and, if it is scaled, whether the scaler is stuck.
std::vector<DType> columns_of(bool scales_loss) {
  std::vector<DType> columns{DType::F32, DType::I64};
  if (scales_loss) columns.push_back(DType::I64);
  return columns;
}

StepOutcome outcome_of(const Ledger::Row& row) {
  return {to_tally(row), row.size() > 2 && row[2] != 0};
}

}  // namespace

TrainingStep::TrainingStep(nn::Module& model, nn::Optimizer& optimizer, Task task,
                           const StepOptions& options)
    : model_(model),
      optimizer_(optimizer),
      task_(std::move(task)),
      options_(options),
      replica_(optimizer, options.layout),
      generator_(options.seed),
      accumulator_(reduces_each_pass() ? replica_.shares() : replica_.parameters()),
      loss_sum_(scalar(0.0)),
      loss_count_(scalar<int64_t>(0)),
      ledger_(options.compile.device.value(), columns_of(scales_loss())),
      whole_(compile([this](const Tensors& batch) { return trace_whole(batch); },
                     deferring(options.compile))),
      accumulate_(compile([this](const Tensors& part) { return trace_part(part); },
                          deferring(options.compile))),
      apply_(compile([this] { return trace_total(); }, deferring(options.compile))) {}

int64_t TrainingStep::passes(int64_t samples) const {
  if (options_.micro_batch_size == 0) return 1;
  return ceil_div(Share(samples, 0, options_.layout.column->size).count, options_.micro_batch_size);
}

// Otherwise gradients are sent once, when all the micro-batches' have been added up.
bool TrainingStep::reduces_each_pass() const {
  return options_.layout.sharding >= Sharding::Gradients;
}

// The sum is this rank's, and the count is all of theirs.
nn::Loss TrainingStep::loss_of(const Tensors& batch, const Tensor& first_sample) {
  generator_.seek(optimizer_.steps() + scaler_.skipped(), first_sample);
  const Tensor counts = cast(first_sample != kStandIn, DType::F32);
  std::optional<detail::SharedStatistics> statistics;
  if (is_shared() && options_.layout.sync_batch_norm) {
    statistics.emplace(options_.layout.column, counts);
  }
  const WatchVariables watch;
  const auto [output, target] = attempt(task_, batch);
  const Tensors loss = to_figures(task_.loss(output, target));
  read_ = watch.read();
  check_named(read_);
  if (!is_shared()) return {loss[0], loss[1]};
  return {loss[0] * counts, replica_.sum(loss[1] * cast(counts, DType::I64))};
}

// A weight that visit() forgot would quietly be neither trained nor saved.
void TrainingStep::check_named(const Variables& used) const {
  std::unordered_set<const void*> named;
  for (const auto& [name, variable] : model_.state()) {
    named.insert({variable.id(), detail::local(variable).id(), detail::held(variable).id()});
  }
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

// The extras are the loss's sum and count.
ValueAndGrad TrainingStep::differentiate_mean(const Tensors& batch, const Tensor& first_sample) {
  const auto objective = [&] {
    const nn::Loss loss = loss_of(batch, first_sample);
    return Tensors{scales_loss() ? scaler_.scale(loss.mean()) : loss.mean(), loss.sum, loss.count};
  };
  ValueAndGrad result = value_and_grad(objective, nn::trainable_of(replica_.parameters()))();
  if (scales_loss()) result.grads = scaler_.unscale(result.grads);
  return result;
}

// Gives the ledger's page, with the loss's `figures` entered.
Tensors TrainingStep::update(const Tensors& grads, Tensors figures) {
  figures[0] = replica_.sum(figures[0]);
  const bool clips = options_.clip > 0;
  const Tensor norm = clips || scales_loss() ? replica_.global_norm(grads) : Tensor();
  const Tensor finite = scales_loss() ? scaler_.update({norm}) : Tensor();
  replica_.update(clips ? nn::clip(grads, norm, options_.clip) : grads, finite);
  if (scales_loss()) figures.push_back(cast(scaler_.stuck(), DType::I64));
  return ledger_.write(figures);
}

// With other ranks, the fields are followed as in `trace_part`.
Tensors TrainingStep::trace_whole(Tensors arguments) {
  const Tensor first_sample = is_shared() ? arguments.back() : zeros({}, DType::I64);
  if (is_shared()) arguments.pop_back();
  const ValueAndGrad result = differentiate_mean(arguments, first_sample);
  return update(replica_.reduce(result.grads, read_), result.extras);
}

// After the fields comes the place of the part's first sample in the whole batch. The result is
// only there to carry the part's deferred checks.
Tensor TrainingStep::trace_part(Tensors arguments) {
  const Tensor first_sample = arguments.back();
  arguments.pop_back();
  ValueAndGrad result;
  if (scales_loss()) {
    // The mean's gradients, unlike the sum's, need the same scale whatever the part's count.
    result = differentiate_mean(arguments, first_sample);
    const Tensor count = cast(maximum(result.extras[1], 1), DType::F32);
    for (Tensor& grad : result.grads) grad = grad * count;
  } else {
    result = nn::differentiate(replica_.parameters(), [&] {
      const nn::Loss loss = loss_of(arguments, first_sample);
      return Tensors{loss.sum, loss.sum, loss.count};
    });
  }
  const nn::Loss loss{result.extras[0], result.extras[1]};
  accumulator_.add(reduces_each_pass() ? replica_.reduce(result.grads, read_) : result.grads,
                   loss.count);
  loss_sum_.assign(loss_sum_ + loss.sum);
  loss_count_.assign(loss_count_ + loss.count);
  return loss.count;
}

Tensors TrainingStep::trace_total() {
  Tensors figures{loss_sum_, loss_count_};
  loss_sum_.assign(zeros({}));
  loss_count_.assign(zeros({}, DType::I64));
  const Tensors grads = accumulator_.take();
  return update(reduces_each_pass() ? grads : replica_.reduce(grads), std::move(figures));
}

std::vector<ProgramInfo> TrainingStep::plan(const std::vector<TensorType>& fields,
                                            int64_t samples) const {
  const UseGenerator random(generator_);
  const runtime::Team& column = *options_.layout.column;
  const int64_t own = std::max<int64_t>(Share(samples, column.rank, column.size).count, 1);
  std::vector<TensorType> types =
      batch_types(fields, splits(samples) ? options_.micro_batch_size : own);
  if (splits(samples) || is_shared()) types.push_back({DType::I64, {}});
  if (!splits(samples)) return {whole_.plan(types)};
  return {accumulate_.plan(types), apply_.plan({})};
}

Tensors TrainingStep::operator()(const Tensors& batch) const {
  return (*this)(batch, batch.front().dim(0) * options_.layout.column->size);
}

Tensors TrainingStep::operator()(const Tensors& batch, int64_t samples) const {
  const UseGenerator random(generator_);
  const Share share(samples, options_.layout.column->rank, options_.layout.column->size);
  const auto placed = [&](Tensors part, int64_t first) {
    part.push_back(scalar(first < share.count ? share.first + first : kStandIn));
    return part;
  };
  if (!splits(samples)) return is_shared() ? whole_(placed(batch, 0)) : whole_(batch);

  // A program's failed check also shows in its later runs, and a short part has its own program.
  Tensors last_two;
  for (int64_t pass = 0; pass < passes(samples); ++pass) {
    const int64_t first = pass * options_.micro_batch_size;
    const Tensors part =
        placed(part_of(batch, first < share.count ? first : 0, options_.micro_batch_size), first);
    if (last_two.size() == 2) last_two.erase(last_two.begin());
    last_two.push_back(accumulate_(part));
  }
  Tensors page = apply_();
  page.insert(page.end(), last_two.begin(), last_two.end());
  return page;
}

void TrainingStep::post(Tensors page, Reader reader) {
  ledger_.post(std::move(page), [&](const Ledger::Row& row) { reader(outcome_of(row)); });
}

void TrainingStep::finish(Reader reader) {
  ledger_.drain([&](const Ledger::Row& row) { reader(outcome_of(row)); });
}

}  // namespace impel
