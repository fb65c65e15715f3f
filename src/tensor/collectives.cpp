#include "tensor/collectives.h"

#include <utility>

#include "impel/ops.h"
#include "ir/build.h"
#include "tensor/access.h"

namespace impel::detail {
namespace {

thread_local const SharedStatistics* active_statistics = nullptr;

Tensor sum_keeping(const Tensor& x, const Axes& axes) { return wrap(ir::sum(value_of(x), axes)); }

}  // namespace

Tensors collective(const ir::CollectiveAttrs& attrs, const Tensors& inputs) {
  return wrap(outputs_of(ir::make(ir::Op::Collective, values_of(inputs), attrs).node));
}

SharedStatistics::SharedStatistics(std::shared_ptr<ir::Ranks> ranks, Tensor counts)
    : sharing{std::move(ranks), std::move(counts)},
      outer_(std::exchange(active_statistics, this)) {}

SharedStatistics::~SharedStatistics() { active_statistics = outer_; }

const SharedStatistics* SharedStatistics::active() { return active_statistics; }

// Two passes, so that the variance stays right when the mean dwarfs it.
Moments moments_of(const Tensor& x, const Axes& axes) {
  const ir::Value mean = ir::mean(value_of(x), axes);
  const ir::Value deviations = value_of(x) - mean;
  return {wrap(mean), wrap(ir::mean(deviations * deviations, axes)),
          full({}, static_cast<double>(ir::count_over(x.shape(), axes)))};
}

// Each rank's variance is about its own mean, and they are joined by Chan's formula.
Moments Sharing::moments_of(const Tensor& x, const Axes& axes) const {
  const Moments own = detail::moments_of(x, axes);
  const int64_t channels = own.mean.elements();
  const Tensor sent =
      concatenate({flatten(own.mean), flatten(own.variance), reshape(own.count * counts, {1})});
  const Tensor all = reshape(collective({ir::Exchange::AllGather, ranks}, {sent})[0],
                             {ranks->size, 2 * channels + 1});
  const Tensor means = slice(all, 1, 0, channels);
  const Tensor variances = slice(all, 1, channels, 2 * channels);
  const Tensor sizes = slice(all, 1, 2 * channels, 2 * channels + 1);
  const Tensor count = sum(sizes);
  const Tensor mean = sum_keeping(means * sizes, {0}) / count;
  const Tensor variance = sum_keeping(sizes * (variances + square(means - mean)), {0}) / count;
  return {reshape_like(mean, own.mean), reshape_like(variance, own.mean), count};
}

Tensors Sharing::totals_of(const Tensors& own) const {
  const Tensor all = collective({ir::Exchange::AllReduce, ranks}, {stack(own)})[0];
  Tensors totals = split(all, std::ssize(own), 0);
  for (Tensor& total : totals) total = squeeze(total, 0);
  return totals;
}

}  // namespace impel::detail
