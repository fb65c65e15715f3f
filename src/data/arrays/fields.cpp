#include "data/arrays/fields.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/format.h"

namespace impel {
namespace {

constexpr int64_t kMaxArrayClasses = 100'000;
constexpr int64_t kMaxArraySamples = (int64_t{1} << 31) - 1;
constexpr int64_t kMaxValuesInSample = int64_t{1} << 28;

void check_holds_samples(const NpyArray& array) {
  const Shape& shape = array.shape();
  if (shape.rank() == 0 || shape.elements() == 0) {
    fail("{}: holds no samples: its shape is {}", array.source(), shape);
  }
  if (shape[0] > kMaxArraySamples || shape.elements() / shape[0] > kMaxValuesInSample) {
    fail("{}: its shape {} is over the limit of 2^31 - 1 samples, or 2^28 values in each",
         array.source(), shape);
  }
}

bool is_class(double value) {
  return value >= 0 && value < kMaxArrayClasses && value == std::floor(value);
}

bool is_one_hot(const std::vector<double>& row) {
  return std::ranges::count(row, 1) == 1 && std::ranges::count(row, 0) == std::ssize(row) - 1;
}

// Channels are taken to be the smaller end, unless the last two axes make a square.
bool has_channels_last(const Shape& images) {
  return images.rank() == 4 && images[3] < images[1] && images[3] != images[2];
}

Shape input_shape(const NpyArray& array) {
  const Shape& shape = array.shape();
  switch (shape.rank()) {
    case 1: return {1};
    case 2: return {shape[1]};
    case 3: return {1, shape[1], shape[2]};
    case 4:
      if (has_channels_last(shape)) return {shape[3], shape[1], shape[2]};
      return {shape[1], shape[2], shape[3]};
    default:
      fail("{}: has the shape {}, but inputs are vectors or images, with at most 4 axes in all",
           array.source(), shape);
  }
}

Shape mask_shape(const NpyArray& array) {
  const Shape& shape = array.shape();
  if (shape.rank() == 3 || (shape.rank() == 4 && shape[3] == 1)) return {shape[1], shape[2]};
  if (shape.rank() == 4 && shape[1] == 1) return {shape[2], shape[3]};
  fail(
      "{}: has the shape {}, but masks are [samples, height, width]; if there is a channel for "
      "each class, save their argmax",
      array.source(), shape);
}

}  // namespace

TargetKind kind_of_targets(const NpyArray& targets) {
  check_holds_samples(targets);
  const Shape& shape = targets.shape();
  if (shape.rank() > 2) return TargetKind::Masks;
  const bool single = shape.elements() == shape[0];
  if (single && !is_float(targets.dtype())) return TargetKind::Classes;
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    const std::vector<double> row = targets.values(targets.row(sample));
    if (!(single ? is_class(row[0]) : is_one_hot(row))) return TargetKind::Numbers;
  }
  return single ? TargetKind::Classes : TargetKind::OneHot;
}

ArrayField ArrayField::inputs(NpyArray array) {
  check_holds_samples(array);
  const TensorType type{array.dtype() == DType::U8 ? DType::U8 : DType::F32, input_shape(array)};
  ArrayField field(std::move(array), type);
  field.channels_last_ = has_channels_last(field.array_.shape());
  return field;
}

ArrayField ArrayField::targets(NpyArray array, TargetKind kind) {
  const int64_t width = array.shape().elements() / array.shape()[0];
  TensorType type{DType::I64, {}};
  if (kind == TargetKind::Numbers) type = {DType::F32, {width}};
  if (kind == TargetKind::Masks) type.shape = mask_shape(array);
  ArrayField field(std::move(array), type);
  field.one_hot_ = kind == TargetKind::OneHot && width > 1;
  return field;
}

std::string ArrayField::locate(int64_t sample) const {
  return fmt::format("{}, sample {}", array_.source(), sample);
}

void ArrayField::read(int64_t sample, std::byte* out) const {
  NpyView view = array_.row(sample);
  if (channels_last_) {
    std::ranges::rotate(view.sizes, view.sizes.end() - 1);
    std::ranges::rotate(view.strides, view.strides.end() - 1);
  }
  if (type_.dtype == DType::U8) return array_.copy(view, out);

  std::vector<double> values = array_.values(view);
  if (one_hot_) values = {static_cast<double>(std::ranges::max_element(values) - values.begin())};
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = values[i];
    if (!std::isfinite(static_cast<float>(value))) {
      fail("{}: holds {}, which is not a finite f32", locate(sample), value);
    }
    if (type_.dtype == DType::F32) {
      reinterpret_cast<float*>(out)[i] = static_cast<float>(value);
    } else if (is_class(value)) {
      reinterpret_cast<int64_t*>(out)[i] = static_cast<int64_t>(value);
    } else {
      fail("{}: holds {}, but classes are whole numbers from 0 to {}{}", locate(sample), value,
           kMaxArrayClasses - 1,
           type_.shape.rank() == 0
               ? "; number them from 0, or save the targets as floats if they are quantities"
               : "");
    }
  }
}

}  // namespace impel
