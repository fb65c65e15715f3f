#include "backends/cpu/products/channels.h"

namespace impel::cpu {

Channels::Channels(const ConvProblem& problem, Direction direction, int64_t taps)
    : elements_(problem.elements) {
  const bool forward = direction == Direction::Forward;
  results_ = forward ? problem.out_channels : problem.in_channels;
  sources_ = forward ? problem.in_channels : problem.out_channels;
  depthwise_ =
      elements_ == Elements::Floats && problem.groups == results_ && problem.groups == sources_;
  groups_ = depthwise_ ? 1 : problem.groups;
  depth_ = sources_ / problem.groups;
  group_results_ = results_ / groups_;

  const Strides2 in_by_out{taps, problem.in_channels / problem.groups * taps};
  weight_strides_ = forward || depthwise_ ? in_by_out : in_by_out.transposed();
  group_weights_ = problem.out_channels / groups_ * in_by_out.column;

  // A depthwise tile has few steps, so it takes more columns to be worth a call.
  const int64_t widest = depthwise_ ? 4 * kLineFloats : kernels_->most_columns;
  panel_width_ = even_block(group_results_, widest, kernels_->lanes);
  panels_per_group_ = ceil_div(group_results_, panel_width_);
}

Panel Channels::panel(int64_t index) const {
  // This is asked for every few tiles, and dividing is slow.
  const int64_t group = groups_ == 1 ? 0 : index / panels_per_group_;
  const int64_t first = (index - group * panels_per_group_) * panel_width_;
  const int64_t begin = group * group_results_ + first;
  return {.columns = {begin, begin + std::min(panel_width_, group_results_ - first)},
          .source = depthwise_ ? first : group * depth_,
          .weight = group * group_weights_ + first * weight_strides_.column};
}

const KernelsByHeight<Tile>& Channels::kernels(const Panel& panel) const {
  return depthwise_ ? kernels_->per_column : kernels_->for_columns(panel.columns.size(), elements_);
}

}  // namespace impel::cpu
