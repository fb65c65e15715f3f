// Serving models that take pictures or arrays.
#include "base/base64.h"
#include "base/fail.h"
#include "base/format.h"
#include "data/image/decoders.h"
#include "data/pictures/labelled.h"
#include "formats/json.h"
#include "impel/ops.h"
#include "jobs/commands/images/classifier.h"
#include "jobs/commands/images/tiling.h"
#include "jobs/commands/serve/service.h"

namespace impel::serve {
namespace {

std::vector<std::string> files_in(const Array& array) {
  std::vector<std::string> files = array.texts();
  for (size_t i = 0; i < files.size() && array.came_as_json; ++i) {
    try {
      files[i] = from_base64(files[i]);
    } catch (const Error& error) {
      fail("picture {} {}", i + 1, error.what());
    }
  }
  return files;
}

Tensor blank(const TensorType& type) {
  return Tensor::from_bytes(type, std::vector<std::byte>(type.bytes()));
}

class ClassifierService final : public Service {
 public:
  ClassifierService(const ServeJob& job, Queue& queue)
      : classifier_(loaded(job)),
        batcher_(job, queue, Sharing::Alike,
                 [this](const Tensors& batch) {
                   return Tensors{cast(classifier_.outputs_for(batch), DType::F32)};
                 },
                 {blank(one(classifier_.standardizer.dtype))}) {
    const TensorType type = one(classifier_.standardizer.dtype);
    const bool takes_files =
        type.dtype == DType::U8 && type.shape.rank() == 4 && type.shape[1] <= 4;
    if (takes_files) inputs.push_back({"image", kStrings, {-1}, true});
    inputs.push_back({"input", datatype_of(type.dtype), type.shape.dims(), takes_files});
    inputs.back().shape[0] = -1;
    outputs = ports_for(classifier_.prediction_of(batcher_.run_now({blank(type)})[0].to_vector()));
  }

  void work() override { batcher_.work(); }

  [[nodiscard]] Arrays infer(const http::Request& request, const Arrays& arrays,
                             const Json& /*parameters*/) const override {
    if (arrays.size() != 1) fail("give either the input 'image' or the input 'input'");
    Inputs samples;
    if (arrays[0].name == "image") {
      size_t number = 0;
      for (const std::string& file : files_in(arrays[0])) {
        samples.add({decoded(file, fmt::format("picture {}", ++number))});
      }
      return arrays_of(label(request, std::move(samples)));
    }
    const Tensor all = arrays[0].to_tensor();
    const TensorType wanted = one(classifier_.standardizer.dtype);
    if (all.rank() == 0 || TensorType{all.dtype(), all.shape().with_dim(0, 1)} != wanted) {
      fail("the input 'input' is {} {}, but must be {} {}", arrays[0].datatype, all.shape(),
           inputs.back().datatype, format_list(inputs.back().shape));
    }
    for (int64_t i = 0; i < all.dim(0); ++i) samples.add({row_of(all, i)});
    return arrays_of(label(request, std::move(samples)));
  }

  [[nodiscard]] Json predict(const http::Request& request, std::string_view body) const override {
    if (inputs.size() == 1) return Service::predict(request, body);
    Inputs samples;
    samples.add({decoded(body, "the body")});
    return json_for(label(request, std::move(samples)));
  }

 private:
  static Classifier loaded(const ServeJob& job) {
    Classifier classifier = classifier_for(job.model, {}, {}, job.hub, job.on_notice);
    classifier.prepare_to_predict(job.embed, job.model);
    return classifier;
  }

  [[nodiscard]] TensorType one(DType dtype) const {
    return batch_types({{dtype, classifier_.input}}, 1)[0];
  }

  [[nodiscard]] Tensor decoded(std::string_view file, std::string_view name) const {
    const DecodingTurn turn;
    const Picture picture = pictures::decode_prepared(std::as_bytes(std::span(file)), name,
                                                      classifier_.preprocessing());
    const TensorType type = one(std::holds_alternative<Image>(picture) ? DType::U8 : DType::F32);
    std::vector<std::byte> planes(type.bytes());
    write_planes(picture, type.dtype, planes);
    return Tensor::from_bytes(type, planes);
  }

  [[nodiscard]] std::vector<Prediction> label(const http::Request& request, Inputs samples) const {
    std::vector<Prediction> predictions;
    for (const Tensors& each : batcher_.answer(request, std::move(samples))) {
      predictions.push_back(classifier_.prediction_of(each[0].to_vector()));
    }
    return predictions;
  }

  Classifier classifier_;
  Batcher batcher_;
};

class SegmenterService final : public Service {
 public:
  SegmenterService(ServeJob job, Queue& queue)
      : segmenter_(segmenter_for(job.model, {}, {}, job.on_notice)) {
    segmenter_.check(std::nullopt, job.model);
    segmenter_.model->set_training(false);
    job.batch_size = std::min(job.batch_size, kTilesAtOnce);
    const Tensors example{blank(tile_type(segmenter_.tile, DType::U8, 1))};
    std::ignore = batcher_.emplace(job, queue, Sharing::Alike, tile_classifier(segmenter_), example)
                      .run_now(example);
    inputs = {{"image", kStrings, {1}}};
    outputs = {{"mask", "INT32", {1, -1, -1}},
               {"shares", "FP32", {1, std::ssize(segmenter_.labels)}}};
  }

  void work() override { batcher_.value().work(); }

  [[nodiscard]] Arrays infer(const http::Request& request, const Arrays& arrays,
                             const Json& /*parameters*/) const override {
    const std::vector<std::string> files = files_in(arrays[0]);
    if (files.size() != 1)
      fail("masks differ in size, so a request has one picture, not {}", files.size());
    const auto [mask, summary] = segment(request, files[0], "the picture");
    const std::vector<int32_t> classes(mask.pixels.begin(), mask.pixels.end());
    return {Array::of("mask", Tensor(classes, {1, mask.extent.height, mask.extent.width})),
            Array::of("shares", Tensor(summary.values, {1, std::ssize(summary.values)}))};
  }

  [[nodiscard]] Json predict(const http::Request& request, std::string_view body) const override {
    const auto [mask, summary] = segment(request, body, "the body");
    Json json = json_for(summary);
    json.erase("overlay");
    json["mask"] = to_base64(pictures::encode_mask(mask));
    return Json::array({json});
  }

 private:
  [[nodiscard]] std::pair<pictures::Mask, Prediction> segment(const http::Request& request,
                                                              std::string_view file,
                                                              std::string_view name) const {
    std::optional<DecodingTurn> turn(std::in_place);
    const Piece piece = decode_piece(std::as_bytes(std::span(file)), name);
    Tiling tiling(piece, segmenter_);
    Inputs tiles;
    for (int64_t i = 0; i < tiling.size(); ++i) tiles.add({tiling.cut(i, 1)});
    turn.reset();
    int64_t next = 0;
    for (const Tensors& classes : batcher_.value().answer(request, std::move(tiles))) {
      tiling.paste(next++, classes[0]);
    }
    return {tiling.mask(), tiling.summary()};
  }

  Segmenter segmenter_;
  std::optional<Batcher> batcher_;
};

}  // namespace

std::unique_ptr<Service> open_classifier(const ServeJob& job, Queue& queue) {
  return std::make_unique<ClassifierService>(job, queue);
}

std::unique_ptr<Service> open_segmenter(const ServeJob& job, Queue& queue) {
  return std::make_unique<SegmenterService>(job, queue);
}

}  // namespace impel::serve
