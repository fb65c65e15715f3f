// Segments pictures of any size, a few tiles at a time, and writes their masks and overlays.
#include <algorithm>

#include "base/fail.h"
#include "jobs/commands/images/jobs.h"
#include "jobs/commands/images/overlay.h"
#include "jobs/commands/images/tiling.h"
#include "jobs/commands/new_folder.h"
#include "jobs/running.h"

namespace impel {

void predict_masks(const PredictJob& job, const OnPrediction& on_prediction) {
  if (job.embed) fail("{}: is neither a ResNet nor a ViT, so it does not embed", job.model);
  const int64_t batch_size = batch_size_of(job.options, 1);
  Segmenter segmenter = segmenter_for(job.model, job.image, job.labels, job.on_notice);
  segmenter.model->set_training(false);
  const std::vector<Input> inputs = find_inputs(job);
  if (!inputs.empty()) segmenter.expect(inputs.front().arrays, job.image);
  for (const Input& input : inputs) {
    segmenter.check(input.arrays ? std::optional(input.arrays->fields().front()) : std::nullopt,
                    input.name);
  }
  std::optional<NewFolder> new_folder;
  const std::vector<Prediction> results =
      name_results(inputs, job.out.empty() ? new_folder.emplace("masks").path() : job.out);

  const Execution& execution = job.options.execution;
  const Placement placement = place(execution, [&](const CompileOptions& options) {
    const TensorType tile = tile_type(segmenter.tile, segmenter.standardizer.dtype, 1);
    const ProgramInfo program = compile(tile_classifier(segmenter), options).plan({tile});
    return Workload{
        {{program, std::ssize(inputs), tile.bytes(), program.argument_bytes - tile.bytes()}}};
  });
  const UseDevice host(host_of(placement.device));
  const auto forward = compile(tile_classifier(segmenter), options_for(placement, execution));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Piece> piece = try_decoding(job, inputs[i]);
    if (!piece) continue;
    Tiling tiling(*piece, segmenter);
    for (int64_t first = 0; first < tiling.size(); first += batch_size) {
      tiling.paste(first,
                   forward(tiling.cut(first, std::min(batch_size, tiling.size() - first)))[0]);
    }
    Prediction result = tiling.summary();
    result.input = results[i].input;
    result.mask = results[i].mask;
    result.overlay = results[i].overlay;
    for (const Path& path : {result.mask, result.overlay}) create_folder(path.parent_path());
    write_file(result.mask, pictures::encode_mask(tiling.mask()));
    save_png(draw_overlay(piece->picture, tiling.mask()), result.overlay);
    on_prediction(result);
  }
}

}  // namespace impel
