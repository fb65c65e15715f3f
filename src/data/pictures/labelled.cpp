// Whole pictures with their labels.
#include "data/pictures/labelled.h"

#include <algorithm>

#include "base/fail.h"
#include "data/image/decoders.h"
#include "data/pictures/album.h"
#include "data/pictures/augment.h"
#include "data/pictures/work.h"

namespace impel {
namespace pictures {
namespace {

// Outside training a JPEG is decoded at twice the size needed, if it has that. The result is then
// hard to tell from that of the full size, which the checkpoints' own libraries decode.
constexpr int64_t kPlainReserve = 2;

int64_t shrink_for(const View& view, int64_t reserve) {
  const auto along = [&](const Stretch& stretch) {
    return static_cast<int64_t>(stretch.end - stretch.begin) / (reserve * stretch.length);
  };
  return view.filter == Filter::Nearest ? 1 : std::min(along(view.rows), along(view.columns));
}

class Labelled final : public Dataset {
 public:
  Labelled(std::shared_ptr<const Album> album, const Preprocessing& preprocessing,
           const Augmentation& augmentation)
      : album_(std::move(album)),
        preprocessing_(preprocessing),
        augmentation_(augmentation),
        input_(album_->sample_type(
            {preprocessing.channels, preprocessing.height, preprocessing.width})),
        target_(album_->arrays ? album_->arrays->fields().back() : TensorType{DType::I64, {}}) {}

  [[nodiscard]] int64_t size() const override { return album_->size(); }
  [[nodiscard]] std::vector<TensorType> fields() const override { return {input_, target_}; }
  [[nodiscard]] uint64_t fingerprint() const override { return album_->fingerprint(); }
  [[nodiscard]] std::string locate(int /*field*/, int64_t sample) const override {
    return album_->name_of(sample);
  }

  [[nodiscard]] std::vector<int64_t> labels(int field) const override {
    return field == 1 ? album_->labels() : Dataset::labels(field);
  }

  void read(std::span<const int64_t> samples,
            std::span<const std::span<std::byte>> buffers) const override {
    load(samples, buffers, {});
  }

  void load(std::span<const int64_t> samples, std::span<const std::span<std::byte>> buffers,
            const Reading& reading) const override {
    for_each_item(reading.threads, std::ssize(samples), [&](int64_t i) {
      stand_ins_.with_readable(*album_, samples[i], [&](int64_t picture) {
        const auto planes = buffers[0].subspan(i * input_.bytes(), input_.bytes());
        if (reading.variation) {
          write_varied(picture, Dice(*reading.variation, samples[i]), planes);
        } else {
          const View view = central_view(album_->entries[picture].extent, preprocessing_);
          write(picture, view, {.shrink = shrink_for(view, kPlainReserve)}, planes);
        }
        write_target(album_->entries[picture], &buffers[1][i * target_.bytes()]);
      });
    });
  }

 private:
  void write(int64_t picture, const View& view, const Need& need,
             std::span<std::byte> planes) const {
    write_planes(render(album_->read(picture, need), view, preprocessing_.channels), input_.dtype,
                 planes);
  }

  void write_varied(int64_t picture, Dice dice, std::span<std::byte> planes) const {
    const Extent& whole = album_->entries[picture].extent;
    View view = central_view(whole, preprocessing_);
    Need need{.shrink = shrink_for(view, kPlainReserve)};
    if (augmentation_.least_area < 1) {
      const Extent size{preprocessing_.height, preprocessing_.width};
      need.box = random_box(whole, size, augmentation_.least_area, dice);
      view = view_of(*need.box, size, preprocessing_.filter);
      need.shrink = shrink_for(view, 1);
    }
    flip_at_random(view, augmentation_, dice);
    write(picture, view, need, planes);
    jitter_colours(planes, input_, augmentation_.jitter, dice);
  }

  void write_target(const Entry& entry, std::byte* out) const {
    if (album_->arrays) {
      std::ranges::copy(read_batch(*album_->arrays, {&entry.row, 1}).back().bytes(), out);
    } else {
      std::ranges::copy(std::as_bytes(std::span(&entry.label, 1)), out);
    }
  }

  std::shared_ptr<const Album> album_;
  Preprocessing preprocessing_;
  Augmentation augmentation_;
  TensorType input_;
  TensorType target_;
  StandIns stand_ins_;
};

}  // namespace

Picture read_prepared(const Path& file, const Preprocessing& preprocessing) {
  return decode_prepared(MappedFile(file).bytes(), file.string(), preprocessing);
}

Picture decode_prepared(std::span<const std::byte> bytes, std::string_view name,
                        const Preprocessing& preprocessing) {
  Need need;
  if (format_of(as_octets(bytes), name) == ImageFormat::Jpeg) {
    const Extent whole = measure_jpeg(as_octets(bytes), name);
    need.shrink = shrink_for(central_view(whole, preprocessing), kPlainReserve);
  }
  const Piece piece = decode_piece(bytes, name, need);
  return render(piece, central_view(piece.whole, preprocessing), preprocessing.channels);
}

}  // namespace pictures

DatasetPtr ImageSet::labelled(const Preprocessing& preprocessing,
                              const Augmentation& augmentation) const {
  if (info().has_masks) fail("{}: its pictures have masks, not labels", album_->source);
  check_preprocessing(preprocessing, album_->source);
  pictures::check_augmentation(augmentation);
  return std::make_shared<pictures::Labelled>(album_, preprocessing, augmentation);
}

}  // namespace impel
