// Reads every file before training, so that nothing wrong with one is first met hours in.
#include <algorithm>
#include <map>

#include "base/fail.h"
#include "data/image/decoders.h"
#include "data/pictures/album.h"
#include "data/pictures/work.h"
#include "formats/checksum.h"

namespace impel::pictures {
namespace {

constexpr size_t kMostNamed = 20;

class Survey {
 public:
  explicit Survey(Album& album) : album_(album) {}

  void examine(int64_t picture) {
    Entry& entry = album_.entries[picture];
    Piece piece;
    std::optional<Mask> mask;
    try {
      const MappedFile file(entry.file);
      // The smallest scale still reads all of a JPEG's data.
      piece = decode_piece(file.bytes(), entry.file, {.shrink = INT32_MAX});
      entry.extent = piece.whole;
      entry.hash = checksum(file.bytes());
      if (album_.info.has_masks) {
        const MappedFile mask_file(entry.mask);
        mask = decode_mask(mask_file.bytes(), entry.mask);
        entry.hash = checksum(mask_file.bytes(), entry.hash);
      }
    } catch (const TooManyPixels& error) {
      throw Error(error.what());
    } catch (const Error& error) {
      const std::lock_guard lock(mutex_);
      damaged_[picture] = error.what();
      return;
    }
    if (mask) check_size(*mask, entry);
    const Census census = mask ? take_census(*mask, entry.mask) : Census{};

    const std::lock_guard lock(mutex_);
    merge(census, album_.census);
    ImageSetInfo& info = album_.info;
    info.channels = std::max<int64_t>(info.channels, channels_of(piece.picture) < 3 ? 1 : 3);
    info.is_deep = info.is_deep || std::holds_alternative<DeepImage>(piece.picture);
  }

  void drop_damaged() {
    if (std::ssize(damaged_) == album_.size()) {
      fail("{}. Nor can any other picture in {} be read.", damaged_.begin()->second, album_.source);
    }
    size_t named = 0;
    for (const auto& [picture, reason] : damaged_) {
      if (++named <= kMostNamed) tell(fmt::format("warning: skipped {}", reason));
      album_.entries[picture].file.clear();
    }
    if (named > kMostNamed) {
      tell(fmt::format("warning: skipped {} more that cannot be read", named - kMostNamed));
    }
    std::erase_if(album_.entries, [](const Entry& entry) { return entry.file.empty(); });
  }

 private:
  static void check_size(const Mask& mask, const Entry& entry) {
    const auto [height, width] = entry.extent;
    if (mask.extent == entry.extent) return;
    fail("{}: the mask is {} x {} pixels, but {} is {} x {}{}", entry.mask, mask.extent.width,
         mask.extent.height, entry.file, width, height,
         mask.extent == Extent{width, height} ? ", once turned upright by any EXIF tag" : "");
  }

  void tell(const std::string& line) const {
    if (album_.notify) album_.notify(line);
  }

  Album& album_;
  std::mutex mutex_;
  std::map<int64_t, std::string> damaged_;
};

}  // namespace

Album survey(Album listed, const ImageSetOptions& options) {
  // In rounds, so that `cancelled` is asked on the caller's thread.
  constexpr int64_t kRound = 256;
  listed.notify = options.on_notice;
  Survey findings(listed);
  for (int64_t first = 0; first < listed.size(); first += kRound) {
    if (options.cancelled && options.cancelled()) {
      fail<Cancelled>("{}: stopped while checking its pictures", listed.source);
    }
    for_each_item(options.threads, std::min(kRound, listed.size() - first),
                  [&](int64_t item) { findings.examine(first + item); });
  }
  findings.drop_damaged();
  ImageSetInfo& info = listed.info;
  for (const Entry& entry : listed.entries) {
    info.height = std::max(info.height, entry.extent.height);
    info.width = std::max(info.width, entry.extent.width);
    info.sizes_differ = info.sizes_differ || entry.extent != listed.entries.front().extent;
  }
  return listed;
}

}  // namespace impel::pictures
