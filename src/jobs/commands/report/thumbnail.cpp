#include <algorithm>

#include "data/image/decoders.h"
#include "jobs/commands/images/overlay.h"
#include "jobs/commands/report/exhibits.h"

namespace impel {

std::string thumbnail(const Tensor& planes, std::span<const int64_t> classes) {
  const int64_t side = classes.empty() ? 144 : 256;
  Image image = draw_overlay(from_planes(planes), {});
  for (size_t i = 0; i < classes.size(); ++i) {
    if (classes[i] > 0) tint(&image.pixels[3 * i], colour_of_class(classes[i]));
  }
  if (const int64_t longer = std::max(image.height, image.width); longer > side) {
    image = resize_image(image, std::max<int64_t>(image.height * side / longer, 1),
                         std::max<int64_t>(image.width * side / longer, 1));
  }
  return encode_png({image});
}

}  // namespace impel
