// What --data, --val and predict's inputs name, for a model that takes pictures or arrays.
#pragma once
#include "base/files.h"
#include "impel/commands.h"
#include "impel/image_set.h"
#include "jobs/commands/predictor.h"

namespace impel {

/// It has either `arrays`, from IDX or NumPy files, or `files`.
struct Samples {
  Path source;
  DatasetPtr arrays;
  std::optional<ImageSet> files;
  bool has_16_bits = false;  ///< Whether the arrays are stored so.

  [[nodiscard]] bool has_masks() const;
  /// Throws `Error` for arrays that are not pictures.
  [[nodiscard]] ImageSet pictures() const;
};

/// Throws `Error` if samples of that type look like the rows of one picture.
void refuse_single_picture(const TensorType& sample, std::string_view source);

struct SampleSplit {
  Samples train;
  std::optional<Samples> validation;

  /// Sets a fifth aside if there is no validation set, and returns whether it did.
  bool hold_out(uint64_t seed);
};

[[nodiscard]] SampleSplit training_samples(const TrainJob& job);
[[nodiscard]] Samples evaluation_samples(const EvalJob& job);

/// A file to predict for, or one sample of a file of arrays.
struct Input {
  std::string name;  ///< "photos/a/b.jpg" or "x.npy[3]".
  Path stem;         ///< To name results by: "a/b" or "x-3".
  DatasetPtr arrays;
  int64_t sample = 0;

  /// u8 or f32, with a batch axis of 1.
  [[nodiscard]] Tensor read_array() const;
};

/// Folders are searched for pictures.
[[nodiscard]] std::vector<Input> find_inputs(const PredictInputs& given, const PredictJob& job);

}  // namespace impel
