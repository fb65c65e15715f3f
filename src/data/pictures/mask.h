// Masks as they are stored, and the classes that their values stand for.
#pragma once
#include <map>

#include "base/files.h"
#include "data/image/picture.h"
#include "impel/image_set.h"

namespace impel::pictures {

inline constexpr int32_t kUnlabelled = -100;

[[nodiscard]] MaskValue grey_value(int64_t level);

struct Mask {
  Extent extent;
  std::vector<MaskValue> values;  ///< Each once.
  std::vector<uint16_t> pixels;   ///< Places among `values`.
};

/// Throws `Error`, beginning with `name`, if it is damaged or is no mask.
[[nodiscard]] Mask decode_mask(std::span<const std::byte> bytes, std::string_view name);
/// From i64 [height, width], where a negative value marks what is unlabelled.
[[nodiscard]] Mask to_mask(const Tensor& classes, std::string_view name);

/// A PNG of the kind that holds its values exactly.
[[nodiscard]] std::string encode_mask(const Mask& mask);

/// How a value is used in a set of masks.
struct Usage {
  int64_t pixels = 0;
  int64_t inner_pixels = 0;  ///< Those that equal the ones above them and to their left.
  size_t most_values = 0;    ///< In any one mask that has it.
  std::string example;       ///< The first mask by name that has it.
};

using Census = std::map<MaskValue, Usage>;

[[nodiscard]] Census take_census(const Mask& mask, const std::string& name);
void merge(const Census& part, Census& whole);

/// `source` begins the messages.
[[nodiscard]] MaskCoding choose_coding(const Census& census, std::optional<int64_t> classes,
                                       std::string_view source);

/// The class of a `value` in the mask of that `name`, or `kUnlabelled`. Throws `Error` if the
/// coding lacks it.
[[nodiscard]] int32_t class_of(const MaskValue& value, const MaskCoding& coding,
                               std::string_view name);

}  // namespace impel::pictures
