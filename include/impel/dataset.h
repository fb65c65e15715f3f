#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "impel/tensor.h"

namespace impel {

/// How a loader reads a batch.
struct Reading {
  /// In training, a key that differs by seed and epoch. A data set that augments its samples draws
  /// from this and each sample's number alone, so that a resumed run sees the same.
  std::optional<uint64_t> variation;
  int threads = 1;  ///< The most to work on. The batch must not depend on it.
  /// If the samples to read are one rank's share: the whole batch, and where in it they start.
  std::span<const int64_t> batch = {};
  int64_t first = 0;
};

/// Numbered samples that all have the same fields, such as an image and its label.
///
/// Only the samples asked for are read, so the data may be larger than memory. Every member may be
/// called from several threads at once, and a sample must be the same each time it is read.
class Dataset {
 public:
  virtual ~Dataset() = default;

  [[nodiscard]] virtual int64_t size() const = 0;

  /// The types of one sample's fields, with no batch axis: say u8[1, 28, 28] and i64[]. For
  /// sequences of unlike lengths, the largest that `padded_fields` gives.
  [[nodiscard]] virtual std::vector<TensorType> fields() const = 0;

  /// For sequences: the types that `samples` are padded to when read together. Each new shape
  /// compiles a program, so round lengths up to a few sizes. By default, `fields()`.
  [[nodiscard]] virtual std::vector<TensorType> padded_fields(
      std::span<const int64_t> samples) const;

  /// For sequences: a number for each sample, by which a shuffling loader batches those of like
  /// length together. By default empty, which says that all are alike.
  [[nodiscard]] virtual std::vector<int64_t> lengths() const { return {}; }

  /// Writes field `f` of each of `samples`, one after another, to `buffers[f]`, which is aligned
  /// and of exactly the size that `padded_fields` gives. A rank's share is padded as its whole
  /// batch is, so take a row's length from the buffer. The caller has checked that they exist.
  virtual void read(std::span<const int64_t> samples,
                    std::span<const std::span<std::byte>> buffers) const = 0;

  /// What a loader calls, for data that is augmented or slow to decode. By default, `read`.
  virtual void load(std::span<const int64_t> samples, std::span<const std::span<std::byte>> buffers,
                    const Reading& /*reading*/) const {
    read(samples, buffers);
  }

  /// A hash of the contents, by which a resumed run tells that its data has changed.
  /// By default it reads every sample.
  [[nodiscard]] virtual uint64_t fingerprint() const;

  /// Every sample's value of `field`. Throws `Error` unless that is one integer or bool.
  /// By default it reads every sample.
  [[nodiscard]] virtual std::vector<int64_t> labels(int field) const;

  /// Where a value comes from, to begin an error message: "labels.gz, sample 12".
  [[nodiscard]] virtual std::string locate(int field, int64_t sample) const;
};

using DatasetPtr = std::shared_ptr<const Dataset>;

/// One tensor for each field, with `samples` along a new first axis.
/// Throws `Error` if there is no such sample.
[[nodiscard]] Tensors read_batch(const Dataset& data, std::span<const int64_t> samples);

/// Throws `Error`, naming the first culprit, unless every value of `field` is in [0, `classes`).
void check_labels(const Dataset& data, int field, int64_t classes);

/// Samples copied into memory: each tensor is a field, and its first axis counts the samples.
[[nodiscard]] DatasetPtr make_dataset(const Tensors& fields);

namespace detail {
[[nodiscard]] Tensor stack_rows(const std::vector<std::vector<float>>& rows);
}

/// Samples of two fields: a row of `inputs`, which must be equally long, and a scalar target.
template <Element T>
[[nodiscard]] DatasetPtr make_dataset(const std::vector<std::vector<float>>& inputs,
                                      const std::vector<T>& targets) {
  const Shape shape{static_cast<int64_t>(targets.size())};
  return make_dataset({detail::stack_rows(inputs), Tensor(targets, shape)});
}

/// A view of `samples` of `data`, in that order.
[[nodiscard]] DatasetPtr subset(DatasetPtr data, std::vector<int64_t> samples);

/// Mixup, for samples that are an array and one of `classes` labels. The label becomes f32
/// [classes]. In training, each sample is blended with another of its batch, label and all, in a
/// share drawn from Beta(`alpha`, `alpha`), where `alpha` is above 0 and at most 1.
[[nodiscard]] DatasetPtr mix_up(DatasetPtr data, int64_t classes, double alpha = 0.2);

struct Split {
  DatasetPtr train;
  DatasetPtr validation;
};

struct HoldOutOptions {
  double fraction = 0.2;
  uint64_t seed = 0;
  /// The field of class labels, if each class is to give its share. No class gives all it has.
  std::optional<int> stratify_by;
};

/// Sets a random part of `data` aside for validation. Both parts keep the order of `data`.
/// Throws `Error` if there are too few samples for each to have one.
[[nodiscard]] Split hold_out(const DatasetPtr& data, const HoldOutOptions& options = {});

}  // namespace impel
