// Data sets of pictures, with a class or a mask each. Link `impel::pictures`; docs/images.md has
// the layouts.
#pragma once
#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "impel/dataset.h"
#include "impel/image.h"
#include "impel/notify.h"

namespace impel {

/// What a loader does to each picture at random, in training. A mask moves with its picture.
struct Augmentation {
  /// Below 1, a resized crop: it has from this share of the area up, and sides as 3:4 to 4:3. With
  /// masks, the crop's area is instead scaled by between this and its inverse.
  double least_area = 1;
  bool flip = false;  ///< Left for right, half the time.
  bool flip_vertical = false;
  /// Brightness, contrast and saturation are each scaled by up to this much more or less than 1.
  double jitter = 0;
};

/// What stands for a class in a mask.
struct MaskValue {
  int64_t level = -1;  ///< A grey level or a place in a palette, or -1 for a colour alone.
  std::optional<std::array<uint8_t, 4>> colour;  ///< RGBA. A level of 16 bits has none.

  auto operator<=>(const MaskValue&) const = default;
};

struct MaskCoding {
  std::vector<MaskValue> classes;
  std::optional<MaskValue> unlabelled;  ///< Its pixels count in no loss and no metric.

  /// Such as "255" or "#ff0000", for each class.
  [[nodiscard]] std::vector<std::string> names() const;
};

/// The size of the samples that are cut from pictures with masks.
struct Window {
  int64_t channels = 3;
  int64_t height = 128;
  int64_t width = 128;
};

struct ImageSetInfo {
  int64_t channels = 0;  ///< For files, 1 if all are grey and else 3.
  bool is_deep = false;  ///< Whether samples are f32, as for 16-bit files, rather than u8.
  int64_t height = 0;    ///< The largest, as is the width.
  int64_t width = 0;
  bool sizes_differ = false;
  bool has_masks = false;
  std::vector<std::string> classes;  ///< The names of the labels, if they come from files.
};

namespace pictures {
struct Album;
}

/// Pictures as they are stored, of any sizes. It holds only the list of them: the data sets that
/// it makes decode each batch as it is asked for, on the loader's threads. Their samples are
/// [channels, height, width], not yet standardised.
class ImageSet {
 public:
  /// Samples of u8 or f32 [channels, height, width], with a target or an i64 mask [height, width].
  explicit ImageSet(const DatasetPtr& arrays);
  explicit ImageSet(std::shared_ptr<const pictures::Album> album) : album_(std::move(album)) {}

  [[nodiscard]] int64_t size() const;
  [[nodiscard]] const ImageSetInfo& info() const;

  /// The same pictures, labelled by their classes' places among `names`. Those are matched by name
  /// in any case, or else by number. Throws `Error` for a class that is not among them.
  [[nodiscard]] ImageSet with_classes(const std::vector<std::string>& names) const;

  /// As `hold_out` does: the pictures to train on, and those to validate on.
  [[nodiscard]] std::pair<ImageSet, ImageSet> hold_out(uint64_t seed = 0) const;

  /// Each picture, with its label.
  [[nodiscard]] DatasetPtr labelled(const Preprocessing& preprocessing,
                                    const Augmentation& augmentation = {}) const;

  /// The values that the masks use, in order. A 255 far above the others marks what is unlabelled.
  /// Throws `Error` if there is only one, or if they look blurred. Giving the number of `classes`
  /// overrides both guesses.
  [[nodiscard]] MaskCoding find_coding(std::optional<int64_t> classes = {}) const;

  // In these a sample's target is its classes, i32 [height, width], with -100 where a pixel is not
  // to be counted. Both throw `Error` if a mask has a value that `coding` lacks.

  /// For training: crops from anywhere, about enough to cover each picture once.
  [[nodiscard]] DatasetPtr crops(const Window& window, const MaskCoding& coding,
                                 const Augmentation& augmentation = {}) const;
  /// For evaluation: tiles that overlap, among which each pixel is counted once.
  [[nodiscard]] DatasetPtr tiles(const Window& window, const MaskCoding& coding) const;

 private:
  std::shared_ptr<const pictures::Album> album_;
};

struct ImageSetOptions {
  std::string target;  ///< In a table of files, the column of the labels or the masks.
  int threads = 0;     ///< 0 is every core that may be used.
  /// Told of what is skipped. If a file goes bad later, it is called on a loader's thread.
  Notify on_notice;
  /// Asked while the files are checked. Once it returns true, `Cancelled` is thrown.
  std::function<bool()> cancelled;
  bool with_validation = true;  ///< If not, the data's own validation set is left unread.
};

struct ImageSplit {
  ImageSet train;
  std::optional<ImageSet> validation;
};

/// Reads a folder for each class, a table of files, or `images` beside `masks`, each with or
/// without `train` and `val`. Every file is decoded once now, and those that are damaged are named
/// and left out. Throws `Error` for an empty class, a single class, a mask of the wrong size, or a
/// picture over the limit of pixels.
[[nodiscard]] ImageSplit load_image_split(const std::filesystem::path& path,
                                          const ImageSetOptions& options = {});

/// The set to evaluate on: what `load_image_split` would validate on, or else the only set.
[[nodiscard]] ImageSet load_images(const std::filesystem::path& path,
                                   const ImageSetOptions& options = {});

}  // namespace impel
