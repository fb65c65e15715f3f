// Finds objects with an export of the YOLO kind, or of torchvision's R-CNNs.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/format.h"
#include "data/image/decoders.h"
#include "impel/functional.h"
#include "jobs/commands/boxes/boxes.h"
#include "jobs/commands/images/overlay.h"
#include "jobs/commands/new_folder.h"
#include "jobs/commands/onnx/pictures.h"
#include "jobs/running.h"

namespace impel {
namespace {

// Where the picture lies in the model's input.
struct Framing {
  Extent input;
  Box content;
};

// Keeps the proportions, and centres it.
Framing letterbox(const Extent& picture, const Extent& input) {
  const auto ratio = [](int64_t a, int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  const double gain =
      std::min(ratio(input.height, picture.height), ratio(input.width, picture.width));
  const auto scaled = [&](int64_t side) {
    return std::max<int64_t>(std::llrint(static_cast<double>(side) * gain), 1);
  };
  const int64_t height = scaled(picture.height);
  const int64_t width = scaled(picture.width);
  return {input, {(input.height - height) / 2, (input.width - width) / 2, height, width}};
}

std::array<float, 4> on_picture(std::array<float, 4> box, const Box& content,
                                const Extent& picture) {
  for (int i = 0; i < 4; ++i) {
    const bool is_x = i % 2 == 0;
    const float size = is_x ? picture.width : picture.height;
    const float share = (box[i] - static_cast<float>(is_x ? content.left : content.top)) /
                        static_cast<float>(is_x ? content.width : content.height);
    box[i] = std::clamp(share * size, 0.0F, size);
  }
  return box;
}

// From probabilities [1, 1, height, width] over the model's input.
Image mask_on_picture(const Tensor& mask, const Box& content, const Extent& picture) {
  const Tensor part = slice(slice(mask, 2, content.top, content.top + content.height), 3,
                            content.left, content.left + content.width);
  return to_image(cast(squeeze(resize(part, {picture.height, picture.width}), 0) > 0.5, DType::U8) *
                  255);
}

class Detector final : public Predictor {
 public:
  explicit Detector(const PredictJob& job)
      : job_(job), model_(job.model, job.on_notice), input_(model_.graph.info().inputs.front()) {
    const OnnxInfo& info = model_.graph.info();
    is_rcnn_ = info.outputs.size() >= 3 &&
               info.outputs.front().shape.value_or(std::vector<OnnxDimension>{}).size() < 3;
    if (info.inputs.size() > 1) fail("{}: has several inputs, so use 'impel run'", job.model);
    if (!job.labels.empty()) model_.labels = job.labels;
    const std::vector<OnnxDimension>& shape = input_.shape.value();
    if (job.embed || job.image.resize)
      fail("{}: finds boxes, so leave --embed and --resize out", job.model);
    if (job.image.size && shape.back().size.value_or(*job.image.size) != *job.image.size) {
      fail("{}: its input is {}, so --image-size cannot be {}", job.model, to_string(input_),
           *job.image.size);
    }
    const int64_t channels = shape.end()[-3].size.value_or(3);
    if (channels < 1 || channels > 4) {
      fail("{}: its input is {}, not pictures with their channels first", job.model,
           to_string(input_));
    }
    const float unit = is_float(input_.dtype.value_or(DType::F32)) ? 255 : 1;
    scale_ = {DType::U8, std::vector<float>(channels, 0), std::vector<float>(channels, unit)};
    apply_statistics(job.image, scale_);
  }

  void run(const PredictInputs& given, Seat& seat, const OnPrediction& on_prediction) override;

 private:
  [[nodiscard]] Workload plan(int64_t pictures, const CompileOptions& options) const {
    if (model_.graph.info().needs_host) return {};
    const std::vector types{to_input({1, 1, 1, {0}}, frame({1, 1})).type()};
    const auto forward = [&](const Tensor& x) { return model_.graph.forward(x); };
    return {{{compile(forward, options).plan(types), pictures, total_bytes(types)}}};
  }

  // Each box comes with its mask, which is empty if the model gives none.
  [[nodiscard]] std::vector<std::pair<Detection, Image>> find(const Image& picture,
                                                              const CompileOptions& options) const {
    const Extent extent{picture.height, picture.width};
    const Framing framing = frame(extent);
    const nn::NamedTensors named =
        model_.graph.run({{input_.name, to_input(picture, framing)}}, options);
    Tensors outputs;
    for (const OnnxPort& port : model_.graph.info().outputs) outputs.push_back(named.at(port.name));
    auto found = is_rcnn_ ? read_rcnn(outputs, framing, extent) : read_yolo(outputs);
    for (auto& [box, mask] : found) {
      box.box = on_picture(box.box, framing.content, extent);
      const bool has_name = box.index >= 0 && box.index < std::ssize(model_.labels);
      box.label = has_name ? model_.labels[box.index] : std::to_string(box.index);
    }
    return found;
  }

  // An R-CNN resizes for itself, if its input's size is left open.
  [[nodiscard]] Framing frame(const Extent& picture) const {
    constexpr int64_t kUsualSide = 640;
    const auto side = [&](int axis, int64_t own) {
      return input_.shape->end()[axis].size.value_or(
          job_.image.size.value_or(is_rcnn_ ? own : kUsualSide));
    };
    const Extent input{side(-2, picture.height), side(-1, picture.width)};
    check_extent(input, job_.model);
    return letterbox(picture, input);
  }

  [[nodiscard]] Tensor to_input(const Image& picture, const Framing& framing) const {
    constexpr int kGrey = 114;
    const auto& [top, left, height, width] = framing.content;
    const Tensor content =
        to_tensor(resize_image(convert_channels(picture, std::ssize(scale_.mean)), height, width));
    const Tensor batch = scale_(unsqueeze(
        pad(content, {0, top, left},
            {0, framing.input.height - top - height, framing.input.width - left - width}, kGrey),
        0));
    const Tensor typed = cast(batch, input_.dtype.value_or(DType::F32));
    if (input_.shape->size() == 3) return squeeze(typed, 0);
    return broadcast_to(typed, typed.shape().with_dim(0, input_.shape->front().size.value_or(1)));
  }

  [[nodiscard]] std::vector<std::pair<Detection, Image>> read_yolo(const Tensors& outputs) const {
    // One that segments has a coefficient for each of its second output's prototypes.
    const int64_t extra = outputs.size() == 2 && outputs[1].rank() == 4 ? outputs[1].dim(1) : 0;
    const Candidates candidates = Candidates::of(slice(outputs.front(), 0, 0, 1), extra,
                                                 std::ssize(model_.labels), job_.model);
    std::vector<std::pair<Detection, Image>> found;
    for (Detection& box :
         decode_boxes(candidates, job_.threshold.value_or(0.25), job_.overlap.value_or(0.45))) {
      found.emplace_back(std::move(box), Image{});
    }
    return found;
  }

  [[nodiscard]] std::vector<std::pair<Detection, Image>> read_rcnn(const Tensors& outputs,
                                                                   const Framing& framing,
                                                                   const Extent& extent) const {
    const auto output_of = [&](int rank, bool is_real) {
      const auto at = std::ranges::find_if(outputs, [&](const Tensor& each) {
        return each.rank() == rank && is_float(each.dtype()) == is_real;
      });
      return at == outputs.end() ? Tensor() : *at;
    };
    const Tensor boxes = output_of(2, true);
    const Tensor scores = output_of(1, true);
    const Tensor classes = output_of(1, false);
    const Tensor masks = output_of(4, true);
    if (!boxes.defined() || !scores.defined() || !classes.defined() ||
        boxes.shape() != Shape{scores.dim(0), 4} || classes.shape() != scores.shape() ||
        (masks.defined() &&
         masks.shape() != Shape{scores.dim(0), 1, framing.input.height, framing.input.width})) {
      fail("{}: its outputs are not boxes, labels, scores and masks, so use 'impel run'",
           job_.model);
    }
    const std::vector<float> corners = boxes.to_vector();
    const std::vector<float> chances = scores.to_vector();
    const std::vector<int64_t> indices = classes.to_vector<int64_t>();
    std::vector<std::pair<Detection, Image>> found;
    for (int64_t i = 0; i < std::ssize(chances); ++i) {
      if (!(chances[i] > job_.threshold.value_or(0.5))) continue;
      auto& [box, mask] =
          found.emplace_back(Detection{.index = indices[i], .score = chances[i]}, Image{});
      std::copy_n(&corners[4 * i], 4, box.box.begin());
      if (masks.defined()) {
        mask = mask_on_picture(take(masks, Tensor({i}, {1})), framing.content, extent);
      }
    }
    return found;
  }

  const PredictJob& job_;
  Imported model_;
  OnnxPort input_;
  Standardizer scale_;
  bool is_rcnn_ = false;
};

void Detector::run(const PredictInputs& given, Seat& seat, const OnPrediction& on_prediction) {
  const std::vector<Input> inputs = find_inputs(given, job_);
  std::optional<NewFolder> new_folder;
  std::vector<Prediction> results =
      name_results(inputs, given.out.empty() ? new_folder.emplace("boxes").path() : given.out);
  const CompileOptions& options = seat.take(
      [&](const CompileOptions& candidate) { return plan(std::ssize(inputs), candidate); });
  const UseDevice host(host_of(options.device.value()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_cancelled(job_.options);
    std::optional<Piece> piece = try_decoding(job_, inputs[i]);
    if (!piece) continue;
    Image picture = convert_channels(to_bytes(std::move(piece->picture)), 3);
    Prediction result = std::move(results[i]);
    const Path masks = std::exchange(result.mask, {});
    result.kind = Prediction::Kind::Boxes;
    for (auto& [box, mask] : find(picture, options)) {
      if (!mask.pixels.empty()) {
        box.mask = Path(masks).replace_extension(fmt::format("{}.png", result.boxes.size()));
        refuse_existing(box.mask);
        create_folder(box.mask.parent_path());
        save_png(mask, box.mask);
        draw_mask(picture, mask, box.index);
      }
      result.boxes.push_back(std::move(box));
    }
    // The best last, and so on top.
    std::for_each(result.boxes.rbegin(), result.boxes.rend(),
                  [&](const Detection& box) { draw_box(picture, box); });
    create_folder(result.overlay.parent_path());
    save_png(picture, result.overlay);
    on_prediction(result);
  }
}

}  // namespace

std::unique_ptr<Predictor> box_predictor(const PredictJob& job) {
  for (const double share : {job.threshold.value_or(0), job.overlap.value_or(0)}) {
    if (!(share >= 0 && share <= 1))
      fail("--threshold and --overlap are from 0 to 1, not {}", share);
  }
  return std::make_unique<Detector>(job);
}

}  // namespace impel
