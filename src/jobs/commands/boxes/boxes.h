// From a detector's outputs to boxes on a picture.
#pragma once
#include "data/image/picture.h"
#include "impel/commands.h"

namespace impel {

/// Rows of [candidates, values], as each generation of YOLO lays them out.
struct Candidates {
  std::vector<float> values;
  int64_t width = 0;
  int64_t classes = 0;

  enum class Layout : uint8_t {
    Scores,      ///< Centre, size, and a score for each class: from version 8.
    Objectness,  ///< The same, with a score for there being any object after the size: 5 to 7.
    Chosen,      ///< Corners, score and class, with no suppression left to do: 10.
  };
  Layout layout = Layout::Scores;

  /// From the output [1, values, candidates] or [1, candidates, values]. Its last `extra` values
  /// are not scores. `named` is how many classes have names, or 0. Throws `Error`, beginning with
  /// `source`, if its shape or its scores are not a YOLO's.
  [[nodiscard]] static Candidates of(const Tensor& output, int64_t extra, int64_t named,
                                     std::string_view source);
};

/// Those that score above `threshold`, best first, in the model's own coordinates.
[[nodiscard]] std::vector<Detection> decode_boxes(const Candidates& candidates, double threshold,
                                                  double most_overlap);

/// Drops each box whose IoU with a better one of its class, that is kept, is above `most_overlap`.
[[nodiscard]] std::vector<Detection> suppress(std::vector<Detection> boxes, double most_overlap);

/// Tints the pixels that `mask` has above 0, in the colour of the class `index`.
void draw_mask(Image& picture, const Image& mask, int64_t index);
/// Draws its outline, label and score on an RGB picture.
void draw_box(Image& picture, const Detection& box);

}  // namespace impel
