#include "jobs/commands/onnx/pictures.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/format.h"
#include "data/arrays/sets.h"
#include "data/image/resize.h"
#include "formats/json.h"
#include "impel/ops.h"
#include "jobs/commands/images/targets.h"
#include "jobs/running.h"
#include "text/field.h"

namespace impel {
namespace {

constexpr auto kFilterNames =
    std::to_array<std::string_view>({"nearest", "bilinear", "bicubic", "lanczos"});
constexpr int32_t kLongestSide = 1 << 14;

int64_t count_or(const text::Field& field, int64_t otherwise) {
  return field.is_null() ? otherwise : field.count(kLongestSide);
}

std::vector<float> statistics_in(const text::Field& list, size_t channels) {
  if (list.size() != channels) list.refuse("must have {} values", channels);
  std::vector<float> values(channels);
  for (size_t i = 0; i < channels; ++i) values[i] = list.at(i).number();
  return values;
}

// The sizes that the file leaves open come from the flag, or from what was saved.
Shape settle_sample(const Imported& model, const ImageOptions& options, const text::Field& saved,
                    int64_t usual_side) {
  std::vector<int64_t> sizes = model.sample();
  if (sizes.size() == 3) {
    const std::array<std::optional<int64_t>, 3> asked{options.channels, options.size, options.size};
    const std::array usual{count_or(saved["channels"], 3), count_or(saved["height"], usual_side),
                           count_or(saved["width"], usual_side)};
    for (size_t i = 0; i < 3; ++i) {
      if (sizes[i] == 0) sizes[i] = asked[i].value_or(usual[i]);
      if (sizes[i] == asked[i].value_or(sizes[i])) continue;
      fail("{}: its input is {}, so {} cannot be {}", model.source,
           to_string(model.graph.info().inputs.front()), i == 0 ? "--channels" : "--image-size",
           *asked[i]);
    }
  }
  if (sizes.size() != 3 && (options.size || options.channels || options.resize)) {
    fail("{}: takes no pictures, so it needs no --image-size, --channels or --resize",
         model.source);
  }
  if (std::ranges::min(sizes) < 1) {
    fail("{}: the size of a sample cannot be told from {}. 'impel run' takes any tensors.",
         model.source, to_string(model.graph.info().inputs.front()));
  }
  return Dims(sizes.begin(), sizes.end());
}

Standardizer settle_scale(const Imported& model, const Shape& sample, const ImageOptions& options,
                          const text::Field& saved, const Notify& on_notice) {
  const auto channels = static_cast<size_t>(sample[0]);
  const bool is_picture = sample.rank() == 3 && channels <= 4;
  Standardizer scale{is_picture ? DType::U8 : DType::F32, std::vector<float>(channels, 0),
                     std::vector<float>(channels, 1)};
  const bool takes_floats = is_float(model.graph.info().inputs.front().dtype.value_or(DType::F32));
  if (!saved["mean"].is_null()) {
    scale = {saved["channels"].is_null() ? DType::F32 : DType::U8,
             statistics_in(saved["mean"], channels), statistics_in(saved["deviation"], channels)};
    if (std::ranges::min(scale.deviation) <= 0) saved["deviation"].refuse("must be positive");
  } else if (is_picture && takes_floats) {
    const bool is_rgb = channels == 3;
    apply_statistics(
        is_rgb ? ImageOptions{.mean = {0.485, 0.456, 0.406}, .deviation = {0.229, 0.224, 0.225}}
               : ImageOptions{.deviation = {1}},
        scale);
    if (options.mean.empty() && options.deviation.empty() && on_notice) {
      on_notice(fmt::format(
          "the file does not say how it takes pixels, so those of files are {}. See --mean "
          "and --std.",
          is_rgb ? "standardised as for ImageNet" : "scaled from 0 to 1"));
    }
  }
  apply_statistics(options, scale);
  return scale;
}

Preprocessing settle_view(const Shape& sample, const ImageOptions& options,
                          const text::Field& saved) {
  Preprocessing view{sample[0], sample[1], sample[2]};
  if (saved["filter"].is_null()) {
    // As for ImageNet, where 224 pixels are cut from 256.
    constexpr int64_t kSmallestPhoto = 96;
    const int64_t side = std::min(view.height, view.width);
    if (side >= kSmallestPhoto && view.height == view.width) view.shorter_side = side * 8 / 7;
    view.rounds_margin_to_even = true;
  } else {
    const auto* filter = std::ranges::find(kFilterNames, saved["filter"].text());
    if (filter == kFilterNames.end()) saved["filter"].unsupported("Pillow's, in lower case");
    view.filter = static_cast<Filter>(filter - kFilterNames.begin());
    const int64_t was = std::max<int64_t>(count_or(saved["height"], view.height), 1);
    view.shorter_side = count_or(saved["shorter_side"], 0) * view.height / was;
    view.resized_height = count_or(saved["resized_height"], 0) * view.height / was;
    view.resized_width = count_or(saved["resized_width"], 0) * view.height / was;
    view.rounds_margin_to_even = saved["rounds_margin_to_even"].flag_or(false);
  }
  if (options.resize) {
    view.shorter_side = *options.resize;
    view.resized_height = view.resized_width = 0;
  }
  check_preprocessing(view, "--resize");
  return view;
}

Tensor scores_for_one(const Imported& model, const Shape& sample) {
  return model.forward(zeros(batch_types({{DType::F32, sample}}, 1).front().shape));
}

}  // namespace

void apply_statistics(const ImageOptions& options, Standardizer& scale) {
  const double unit = scale.dtype == DType::U8 ? 255 : 1;
  const auto apply = [&](const char* flag, const std::vector<double>& given,
                         std::vector<float>& to) {
    if (given.size() > 1 && given.size() != to.size()) {
      fail("{} takes one number, or one for each of {} channels, not {}", flag, to.size(),
           given.size());
    }
    for (size_t i = 0; i < to.size() && !given.empty(); ++i) {
      const double value = given[i % given.size()];
      if (!std::isfinite(value) || (unit > 1 && std::abs(value) > 1)) {
        fail("{} is for pixels from 0 to 1, so {} is out of range. Divide it by 255.", flag, value);
      }
      to[i] = value * unit;
    }
  };
  apply("--mean", options.mean, scale.mean);
  apply("--std", options.deviation, scale.deviation);
  if (std::ranges::min(scale.deviation) <= 0) fail("--std must be above 0");
}

bool pass_floats_through(const Dataset& arrays, const ImageOptions& options, Standardizer& scale) {
  if (scale.dtype != DType::U8 || arrays.fields().front().dtype != DType::F32 ||
      has_16_bit_inputs(arrays)) {
    return false;
  }
  scale.dtype = DType::F32;
  std::ranges::fill(scale.mean, 0);
  std::ranges::fill(scale.deviation, 1);
  apply_statistics(options, scale);
  return true;
}

// Arrays are only standardised, in their own units.
std::string describe_input(const Shape& sample, const Standardizer& scale,
                           const Preprocessing& picture, std::string_view more) {
  Json json = Json::parse(more);
  for (const char* own_key : {"dtype", "std", "resize", "targets"}) json.erase(own_key);
  json.update({{"mean", scale.mean}, {"deviation", scale.deviation}});
  if (sample.rank() != 3 || scale.dtype != DType::U8) return json.dump();
  json.update({{"channels", sample[0]},
               {"height", sample[1]},
               {"width", sample[2]},
               {"shorter_side", picture.shorter_side},
               {"resized_height", picture.resized_height},
               {"resized_width", picture.resized_width},
               {"filter", kFilterNames.at(static_cast<size_t>(picture.filter))},
               {"rounds_margin_to_even", picture.rounds_margin_to_even}});
  return json.dump();
}

Classifier import_classifier(const std::string& model, const ImageOptions& options,
                             const std::vector<std::string>& labels, const Notify& on_notice) {
  const auto imported = std::make_shared<Imported>(model, on_notice);
  const text::Document document(imported->preprocessing, model);
  const text::Field saved = document.root();
  const Shape sample = settle_sample(*imported, options, saved, 224);
  Classifier made{.model = imported,
                  .imported = imported.get(),
                  .architecture = "onnx",
                  .input = sample,
                  .standardizer = settle_scale(*imported, sample, options, saved, on_notice)};
  made.resizes = made.standardizer.dtype == DType::U8;
  if (sample.rank() == 3) made.view = settle_view(sample, options, saved);

  imported->graph.strip_softmax();
  const Tensor scores = scores_for_one(*imported, sample);
  if (scores.rank() != 2) {
    fail("{}: gives {} for one sample, not a row of scores. 'impel run' gives any tensors.", model,
         scores.shape());
  }
  const bool is_single = scores.dim(1) == 1;
  made.scores = scores_named(saved["task"].text_or(imported->likely_task(scores.dim(1))), model);
  imported->has_one_score = is_single && made.scores == ScoreKind::OneLabel;
  imported->settle_labels(imported->has_one_score ? 2 : scores.dim(1), labels);
  made.labels = imported->labels;
  return made;
}

Segmenter import_segmenter(const std::string& model, const ImageOptions& options,
                           const std::vector<std::string>& labels, const Notify& on_notice) {
  const auto imported = std::make_shared<Imported>(model, on_notice);
  const text::Document document(imported->preprocessing, model);
  const text::Field saved = document.root();
  const Shape sample = settle_sample(*imported, options, saved, 256);
  imported->graph.strip_softmax();
  if (options.resize)
    fail("{}: gives masks, so pictures keep their size; leave --resize out", model);
  imported->has_one_score = scores_for_one(*imported, sample).dim(1) == 1;
  const Tensor scores = scores_for_one(*imported, sample);
  if (scores.rank() != 4 || scores.dim(2) != sample[1] || scores.dim(3) != sample[2]) {
    fail("{}: gives {} for {}, not scores for each pixel. 'impel run' gives any tensors.", model,
         scores.shape(), sample);
  }
  imported->settle_labels(scores.dim(1), labels);
  const ModelConfig config{"onnx", sample, scores.dim(1)};
  return {.config = config,
          .model = imported,
          .labels = imported->labels,
          .standardizer = settle_scale(*imported, sample, options, saved, on_notice),
          .coding = read_coding(saved, imported->labels.size()),
          .tile = {sample[0], sample[1], sample[2]},
          .imported = imported.get()};
}

}  // namespace impel
