#include "tensor/collectives.h"

#include <utility>

#include "impel/gradient.h"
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
    : ranks_(std::move(ranks)),
      counts_(std::move(counts)),
      outer_(std::exchange(active_statistics, this)) {}

SharedStatistics::~SharedStatistics() { active_statistics = outer_; }

const SharedStatistics* SharedStatistics::active() { return active_statistics; }

// One exchange each way. Each rank's squares are about its own mean, and are joined by Chan's
// formula, so that the variance stays right when the mean dwarfs it.
SharedStatistics::Normalized SharedStatistics::normalize(const Tensor& x, const Axes& axes,
                                                         double epsilon) const {
  const auto forward = [&](const Tensors& in) -> Tensors {
    const Tensor own_mean = wrap(ir::mean(value_of(in[0]), axes));
    const int64_t channels = own_mean.elements();
    const Tensor own = concatenate({flatten(own_mean),
                                    flatten(sum_keeping(square(in[0] - own_mean), axes)) * counts_,
                                    reshape(counts_ * ir::count_over(x.shape(), axes), {1})});
    const Tensor all = reshape(collective({ir::Exchange::AllGather, ranks_}, {own})[0],
                               {ranks_->size, 2 * channels + 1});
    const Tensor means = slice(all, 1, 0, channels);
    const Tensor squares = slice(all, 1, channels, 2 * channels);
    const Tensor sizes = slice(all, 1, 2 * channels, 2 * channels + 1);
    const Tensor count = sum(sizes);
    const Tensor mean = sum_keeping(means * sizes, {0}) / count;
    const Tensor variance = sum_keeping(squares + sizes * square(means - mean), {0}) / count;
    const Tensor scale = 1 / sqrt(reshape_like(variance, own_mean) + epsilon);
    return {(in[0] - reshape_like(mean, own_mean)) * scale, scale, count, flatten(mean),
            flatten(variance) * (count / maximum(count - 1, 1))};
  };
  const auto backward = [axes, ranks = ranks_, counts = counts_](
                            const Tensors& /*in*/, const Tensors& out, const Tensors& grads) {
    const Tensor& y = out[0];
    const Tensor& dy = grads[0];
    const Tensor own = stack({sum_keeping(dy, axes), sum_keeping(dy * y, axes)});
    const Tensor means = collective({ir::Exchange::AllReduce, ranks}, {own})[0] / out[2];
    const auto part = [&](int64_t i) { return squeeze(slice(means, 0, i, i + 1), 0); };
    return Tensors{(dy - part(0) - y * part(1)) * (out[1] * counts)};
  };
  const Tensors out = custom_op("sync_batch_norm", forward, backward)({x});
  return {out[0], out[3], out[4]};
}

}  // namespace impel::detail
