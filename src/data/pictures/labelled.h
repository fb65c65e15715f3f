#pragma once
#include "data/image/resize.h"
#include "impel/image_set.h"

namespace impel::pictures {

/// The picture in a file, resized and cropped just as a data set does it outside training.
[[nodiscard]] Picture read_prepared(const std::filesystem::path& file,
                                    const Preprocessing& preprocessing);
[[nodiscard]] Picture decode_prepared(std::span<const std::byte> bytes, std::string_view name,
                                      const Preprocessing& preprocessing);

}  // namespace impel::pictures
