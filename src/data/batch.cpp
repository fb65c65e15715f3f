#include "data/batch.h"

#include <algorithm>

#include "base/fail.h"
#include "base/format.h"

namespace impel {
namespace {

TensorType stacked(const TensorType& field, int64_t samples) {
  Dims dims{samples};
  dims.insert(dims.end(), field.shape.begin(), field.shape.end());
  return {field.dtype, std::move(dims)};
}

}  // namespace

Batch::Batch(std::vector<TensorType> fields, int64_t capacity)
    : fields_(std::move(fields)), buffers_(fields_.size()) {
  for (const TensorType& field : fields_) storage_.emplace_back(stacked(field, capacity).bytes());
}

void Batch::read(const Dataset& data, std::span<const int64_t> samples, const Reading& reading) {
  samples_ = std::ssize(samples);
  fields_ = data.padded_fields(reading.batch.empty() ? samples : reading.batch);
  if (fields_.size() != storage_.size()) {
    fail("the data set has {} fields, but pads {}", storage_.size(), fields_.size());
  }
  for (size_t f = 0; f < fields_.size(); ++f) {
    if (samples_ * fields_[f].bytes() > std::ssize(storage_[f])) {
      fail("the data set pads field {} to {}, which is more than its fields() say", f, fields_[f]);
    }
    buffers_[f] = std::span(storage_[f]).first(samples_ * fields_[f].bytes());
  }
  data.load(samples, buffers_, reading);
  for (size_t f = 0; f < fields_.size(); ++f) {
    if (fields_[f].dtype != DType::Bool) continue;
    for (std::byte& flag : buffers_[f]) flag = std::min(flag, std::byte{1});
  }
}

Tensors Batch::to_tensors(const std::shared_ptr<const Batch>& batch) {
  Tensors tensors;
  for (size_t f = 0; f < batch->fields_.size(); ++f) {
    const TensorType type = stacked(batch->fields_[f], batch->samples_);
    tensors.push_back(type.bytes() == 0 ? Tensor::from_bytes(type, {})
                                        : Tensor::share(type, {batch, batch->buffers_[f].data()}));
  }
  return tensors;
}

int64_t sample_bytes(const Dataset& data) {
  int64_t bytes = 0;
  for (const TensorType& field : data.fields()) bytes += field.bytes();
  return std::max<int64_t>(bytes, 1);
}

void check_samples(const Dataset& data, std::span<const int64_t> samples) {
  const int64_t size = data.size();
  for (const int64_t sample : samples) {
    if (sample < 0 || sample >= size) fail("a data set of {} has no sample {}", size, sample);
  }
}

void gather_rows(std::span<const std::byte> table, int64_t row_bytes,
                 std::span<const int64_t> samples, std::span<std::byte> out) {
  // The processor cannot foresee shuffled rows, and waiting for each would nearly double the time.
  constexpr size_t kRowsAhead = 2;
  constexpr int64_t kCacheLine = 64;
  const int64_t prefetched = std::min<int64_t>(row_bytes, 16 * kCacheLine);
  const auto row = [&](size_t i) { return table.data() + samples[i] * row_bytes; };
  std::byte* next = out.data();
  for (size_t i = 0; i < samples.size(); ++i) {
    if (i + kRowsAhead < samples.size()) {
      for (int64_t at = 0; at < prefetched; at += kCacheLine)
        __builtin_prefetch(row(i + kRowsAhead) + at);
    }
    next = std::copy_n(row(i), row_bytes, next);
  }
}

}  // namespace impel
