#pragma once
#include "data/image/picture.h"

namespace impel {

/// How one axis of a picture becomes that of a sample.
struct Stretch {
  double begin = 0;  ///< The inputs from here to `end` are spread over `length` outputs,
  double end = 0;
  int64_t length = 0;
  int64_t first = 0;  ///< of which `count` are kept.
  int64_t count = length;
  bool reversed = false;
};

/// A sample's place in a whole picture.
struct View {
  Stretch rows;
  Stretch columns;
  Filter filter = Filter::Bilinear;
};

/// Throws `Error`, beginning with `op`, if its sizes or its channels cannot work.
void check_preprocessing(const Preprocessing& preprocessing, std::string_view op);

/// The resizing and the crop that `preprocessing` asks for.
[[nodiscard]] View central_view(const Extent& whole, const Preprocessing& preprocessing);

/// The input that is nearest to each output, of an axis that is `size` long.
[[nodiscard]] std::vector<int64_t> nearest_inputs(const Stretch& stretch, int64_t size);

/// What `view` shows of a picture, of which `piece` has enough, with that many `channels`.
[[nodiscard]] Picture render(const Piece& piece, const View& view, int64_t channels);

}  // namespace impel
