#include "jobs/commands/images/samples.h"

#include <algorithm>

#include "base/fail.h"
#include "data/arrays/sets.h"
#include "data/idx/names.h"
#include "data/pictures/walk.h"
#include "data/table/table.h"
#include "impel/idx.h"
#include "jobs/commands/course.h"

namespace impel {
namespace {

enum class Storage : uint8_t { Idx, Arrays, Files };

Storage storage_of(const Path& path) {
  if (!is_folder(path)) {
    if (holds_arrays(path)) return Storage::Arrays;
    const bool is_files = data::is_named_as_table(path) || pictures::is_named_as_picture(path) ||
                          data::extension_of(path) == "txt";
    return is_files ? Storage::Files : Storage::Idx;
  }
  if (holds_idx_files(path)) return Storage::Idx;
  // An array beside folders of pictures is likelier to be their statistics than the data.
  return holds_arrays(path) && !pictures::has_pictures_below(path) ? Storage::Arrays
                                                                   : Storage::Files;
}

// Of a job to train or to score.
ImageSetOptions reading_options(const auto& job) {
  const std::vector<std::string>& target = job.text.target;
  if (target.size() > 1) fail("pictures have one --target, not {}", target.size());
  if (!target.empty() && (!job.arrays.empty() || storage_of(job.data) != Storage::Files)) {
    fail("{}: holds arrays, but --target names a column of a table", data_name(job));
  }
  return {target.empty() ? "" : target.front(), job.options.execution.threads, job.on_notice,
          job.options.cancelled};
}

Samples of_arrays(const Path& path, const DatasetPtr& arrays) {
  return {path, arrays, std::nullopt, has_16_bit_inputs(*arrays)};
}

SampleSplit of_arrays(const Path& path, const Split& arrays) {
  SampleSplit split{of_arrays(path, arrays.train)};
  if (arrays.validation) split.validation = of_arrays(path, arrays.validation);
  return split;
}

Samples read_samples(const Path& path, const ImageSetOptions& options) {
  const Storage storage = storage_of(path);
  if (storage == Storage::Files) return {path, nullptr, load_images(path, options)};
  return of_arrays(path, storage == Storage::Idx ? load_idx(path) : load_arrays(path));
}

SampleSplit read_split(const Path& path, const ImageSetOptions& options) {
  const Storage storage = storage_of(path);
  if (storage != Storage::Files) {
    return of_arrays(path, storage == Storage::Idx ? load_idx_split(path) : load_array_split(path));
  }
  auto [train, validation] = load_image_split(path, options);
  SampleSplit split{{path, nullptr, std::move(train)}};
  if (validation) split.validation = {path, nullptr, std::move(validation)};
  return split;
}

void add_samples(const Path& name, const DatasetPtr& arrays, std::vector<Input>& inputs) {
  for (int64_t i = 0; i < arrays->size(); ++i) {
    inputs.push_back({fmt::format("{}[{}]", name.string(), i),
                      fmt::format("{}-{}", name.stem().string(), i), arrays, i});
  }
}

void add_inputs(const Path& path, const Notify& on_notice, std::vector<Input>& inputs) {
  if (is_folder(path)) {
    pictures::Walker walker;
    const std::vector<std::string> files = walker.pictures_in(path);
    if (files.empty()) fail("{}: holds no PNG or JPEG files", path.string());
    if (const std::string skipped = walker.summary(); !skipped.empty() && on_notice) {
      on_notice(skipped);
    }
    for (const std::string& file : files) {
      inputs.push_back({file, Path(file).lexically_relative(path).replace_extension()});
    }
  } else if (holds_arrays(path)) {
    add_samples(path, load_array_inputs(path), inputs);
  } else {
    inputs.push_back({path.string(), path.stem()});
  }
}

}  // namespace

bool Samples::has_masks() const {
  return files ? files->info().has_masks : arrays->fields().back().shape.rank() > 1;
}

ImageSet Samples::pictures() const { return files ? *files : ImageSet(arrays); }

void refuse_single_picture(const TensorType& sample, std::string_view source) {
  const Shape& shape = sample.shape;
  if (shape.rank() != 3 || shape[0] != 1 || shape[2] > 4 || shape[1] <= 4) return;
  fail("{}: looks like one picture, but the first axis must count the pictures. Add one: x[None].",
       source);
}

bool SampleSplit::hold_out(uint64_t seed) {
  if (validation) return false;
  validation = train;
  if (train.files) {
    std::tie(train.files, validation->files) = train.files->hold_out(seed);
    return true;
  }
  HoldOutOptions options{.seed = seed};
  if (train.arrays->fields().back().shape.rank() == 0) options.stratify_by = 1;
  const Split split = impel::hold_out(train.arrays, options);
  train.arrays = split.train;
  validation->arrays = split.validation;
  return true;
}

SampleSplit training_samples(const TrainJob& job) {
  ImageSetOptions options = reading_options(job);
  options.with_validation = job.validation.empty();
  SampleSplit split = job.arrays.empty() ? read_split(job.data, options)
                                         : of_arrays(kArraysInMemory, array_split(job.arrays));
  options.with_validation = true;
  if (!job.validation.empty()) split.validation = read_samples(job.validation, options);
  return split;
}

Samples evaluation_samples(const EvalJob& job) {
  const ImageSetOptions options = reading_options(job);
  return job.arrays.empty() ? read_samples(job.data, options)
                            : of_arrays(kArraysInMemory, array_samples(job.arrays));
}

Tensor Input::read_array() const { return read_batch(*arrays, {&sample, 1}).front(); }

std::vector<Input> find_inputs(const PredictInputs& given, const PredictJob& job) {
  std::vector<Input> inputs;
  if (given.array.defined()) add_samples("x", array_inputs({{"x", given.array}}), inputs);
  for (const Path& path : given.files) {
    try {
      add_inputs(path, job.on_notice, inputs);
    } catch (const Error& error) {
      pass_over(job, error);
    }
  }
  return inputs;
}

}  // namespace impel
