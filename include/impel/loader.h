#pragma once
#include <cstdint>
#include <memory>
#include <optional>

#include "impel/dataset.h"
#include "impel/device.h"

namespace impel {

struct LoaderOptions {
  int64_t batch_size = 128;
  /// If true, the order of the samples depends only on their count, `seed` and the epoch. Sequences
  /// are then also batched by `Dataset::lengths`, which the batch size has a part in.
  bool shuffle = true;
  uint64_t seed = 0;
  /// If given, the loader's thread starts copying each batch there as soon as it has been read.
  std::optional<Device> device;
  bool augment = shuffle;  ///< Whether data that can augment its samples does so.
  int threads = 0;         ///< For data that is slow to decode. 0 is every core that may be used.
  /// Each batch is divided into this many `shares`, the first ones larger by a sample if need be,
  /// and only one is read. One that would be empty is given the batch's first sample instead.
  int share = 0;
  int shares = 1;
};

/// Reads a data set in batches, on a thread of its own that stays a few megabytes ahead.
///
///     loader.start(epoch);
///     while (const auto batch = loader.next()) step(*batch);
class Loader {
 public:
  /// Stands at the start of epoch 0, and reads nothing until `start` or `next` is called.
  Loader(DatasetPtr data, const LoaderOptions& options);
  /// Waits only for the batch that is being read.
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  /// Batches in an epoch. The last is short if the batch size does not divide the samples.
  [[nodiscard]] int64_t batches() const;

  /// The most memory that batches read ahead take.
  [[nodiscard]] int64_t prefetch_bytes() const;

  /// Goes to `batch` of `epoch`, both counted from 0, without reading those before it.
  void start(int64_t epoch, int64_t batch = 0);

  /// A tensor for each field, with the samples along the first axis, or nothing at the end of the
  /// epoch. If the data set threw while reading this batch, that is thrown here, until `start`.
  [[nodiscard]] std::optional<Tensors> next();

 private:
  class Prefetcher;
  std::unique_ptr<Prefetcher> prefetcher_;
};

}  // namespace impel
