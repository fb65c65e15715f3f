// Segments pictures of any size, a few tiles at a time, and writes their masks and overlays.
#include <algorithm>

#include "base/fail.h"
#include "jobs/commands/images/jobs.h"
#include "jobs/commands/images/overlay.h"
#include "jobs/commands/images/tiling.h"
#include "jobs/commands/new_folder.h"
#include "jobs/running.h"

namespace impel {
namespace {

Workload plan_tiles(const Segmenter& segmenter, int64_t pictures, const CompileOptions& options) {
  const TensorType tile = tile_type(segmenter.tile, segmenter.standardizer.dtype, 1);
  const ProgramInfo program = compile(tile_classifier(segmenter), options).plan({tile});
  return {{{program, pictures, tile.bytes(), program.argument_bytes - tile.bytes()}}};
}

class MaskPredictor final : public Predictor {
 public:
  explicit MaskPredictor(const PredictJob& job)
      : job_(job),
        batch_size_(batch_size_of(job.options, 1)),
        segmenter_(segmenter_for(job.model, job.image, job.labels, job.on_notice)) {
    segmenter_.model->set_training(false);
  }

  void run(const PredictInputs& given, Seat& seat, const OnPrediction& on_prediction) override {
    const std::vector<Input> inputs = find_inputs(given, job_);
    const Segmenter segmenter = expecting(inputs);
    std::optional<NewFolder> new_folder;
    const std::vector<Prediction> names =
        name_results(inputs, given.out.empty() ? new_folder.emplace("masks").path() : given.out);

    const CompileOptions& options = seat.take([&](const CompileOptions& candidate) {
      return plan_tiles(segmenter, std::ssize(inputs), candidate);
    });
    const UseDevice host(host_of(options.device.value()));
    const Compiled<Tensors>& forward =
        kept_.emplace(segmenter.standardizer.dtype, compile(tile_classifier(segmenter), options))
            .first->second;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const std::optional<Piece> piece = try_decoding(job_, inputs[i])) {
        on_prediction(segment(*piece, segmenter, forward, names[i]));
      }
    }
  }

 private:
  [[nodiscard]] Segmenter expecting(const std::vector<Input>& inputs) const {
    Segmenter segmenter = segmenter_;
    if (!inputs.empty()) segmenter.expect(inputs.front().arrays, job_.image);
    for (const Input& input : inputs) {
      segmenter.check(input.arrays ? std::optional(input.arrays->fields().front()) : std::nullopt,
                      input.name);
    }
    return segmenter;
  }

  [[nodiscard]] Prediction segment(const Piece& piece, const Segmenter& segmenter,
                                   const Compiled<Tensors>& forward,
                                   const Prediction& names) const {
    Tiling tiling(piece, segmenter);
    for (int64_t first = 0; first < tiling.size(); first += batch_size_) {
      check_cancelled(job_.options);
      tiling.paste(first,
                   forward(tiling.cut(first, std::min(batch_size_, tiling.size() - first)))[0]);
    }
    Prediction result = tiling.summary();
    result.input = names.input;
    result.mask = names.mask;
    result.overlay = names.overlay;
    for (const Path& path : {result.mask, result.overlay}) create_folder(path.parent_path());
    write_file(result.mask, pictures::encode_mask(tiling.mask()));
    save_png(draw_overlay(piece.picture, tiling.mask()), result.overlay);
    return result;
  }

  const PredictJob& job_;
  int64_t batch_size_;
  Segmenter segmenter_;
  std::map<DType, Compiled<Tensors>> kept_;  // For each scale that inputs may be on.
};

}  // namespace

std::unique_ptr<Predictor> mask_predictor(const PredictJob& job) {
  if (job.embed) fail("{}: is neither a ResNet nor a ViT, so it does not embed", job.model);
  return std::make_unique<MaskPredictor>(job);
}

}  // namespace impel
