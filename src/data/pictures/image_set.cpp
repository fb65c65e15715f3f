#include "impel/image_set.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/fail.h"
#include "base/format.h"
#include "data/pictures/layout.h"
#include "data/split.h"
#include "data/table/table.h"
#include "text/field.h"

namespace impel {
namespace pictures {
namespace {

Album album_of(const DatasetPtr& arrays) {
  if (!arrays || arrays->size() == 0) fail("ImageSet: there are no samples");
  const std::vector<TensorType> fields = arrays->fields();
  const auto& [dtype, shape] = fields.front();
  Album album{.source = arrays->locate(0, 0), .arrays = arrays};
  if (fields.size() != 2 || shape.rank() != 3 || shape.elements() == 0 ||
      (dtype != DType::U8 && dtype != DType::F32)) {
    fail("{}: is {}, but a picture is u8 or f32 [channels, height, width], with one target",
         album.source, fields.front());
  }
  const Extent extent{shape[1], shape[2]};
  album.info = {.channels = shape[0],
                .is_deep = dtype == DType::F32,
                .height = extent.height,
                .width = extent.width};
  album.info.has_masks = fields.back().shape.rank() > 1;
  if (album.info.has_masks && fields.back() != TensorType{DType::I64, {shape[1], shape[2]}}) {
    fail("{}: its mask is {}, but must be i64[{}, {}]", album.source, fields.back(), shape[1],
         shape[2]);
  }
  for (int64_t i = 0; i < arrays->size(); ++i) {
    album.entries.push_back({.row = i, .extent = extent});
    if (album.info.has_masks)
      merge(take_census(album.read_mask(i), album.name_of(i)), album.census);
  }
  return album;
}

// ImageNet's names are lists, such as "tench, Tinca tinca".
bool goes_by(std::string_view label, const std::string& key) {
  return std::ranges::any_of(std::views::split(label, ','), [&](const auto& synonym) {
    return data::column_key({synonym.begin(), synonym.end()}) == key;
  });
}

int64_t place_among(const std::vector<std::string>& names, const std::string& name,
                    std::string_view source) {
  const std::string key = data::column_key(name);
  const std::function<bool(const std::string&)> ways[] = {
      [&](const std::string& each) { return each == name; },
      [&](const std::string& each) { return data::column_key(each) == key; },
      [&](const std::string& each) { return goes_by(each.substr(0, each.find(',')), key); },
      [&](const std::string& each) { return goes_by(each, key); }};
  for (const auto& matches : ways) {
    const int64_t count = std::ranges::count_if(names, matches);
    if (count == 1) return std::ranges::find_if(names, matches) - names.begin();
    if (count > 1) fail("{}: {} could be any of {} classes", source, text::quote(name), count);
  }
  const auto is_number = [](const std::string& each) { return data::to_number(each).has_value(); };
  const double number = data::to_number(name).value_or(-1);
  if (number >= 0 && number < static_cast<double>(names.size()) && number == std::floor(number) &&
      std::ranges::none_of(names, is_number)) {
    return static_cast<int64_t>(number);
  }
  fail("{}: has the class {}, which is not one of {}", source, text::quote(name),
       first_few(names, 8));
}

void check_classes(const Album& album) {
  const std::vector<std::string>& names = album.info.classes;
  if (album.info.has_masks) return;
  std::vector<bool> is_used(names.size());
  for (const Entry& entry : album.entries) is_used[entry.label] = true;
  if (const auto empty = std::ranges::find(is_used, false); empty != is_used.end()) {
    fail("{}: the class {} has no PNG or JPEG picture that can be read. Add some, or remove it.",
         album.source, text::quote(names[empty - is_used.begin()]));
  }
  if (names.size() < 2) {
    fail("{}: has only the class {}, so there is nothing to learn. Give at least two.",
         album.source, text::quote(names.front()));
  }
}

ImageSet to_set(Album album) { return ImageSet(std::make_shared<Album>(std::move(album))); }

}  // namespace
}  // namespace pictures

ImageSet::ImageSet(const DatasetPtr& arrays)
    : album_(std::make_shared<pictures::Album>(pictures::album_of(arrays))) {}

int64_t ImageSet::size() const { return album_->size(); }
const ImageSetInfo& ImageSet::info() const { return album_->info; }

ImageSet ImageSet::with_classes(const std::vector<std::string>& names) const {
  if (album_->arrays || info().has_masks || names == info().classes) return *this;
  pictures::Album album = *album_;
  std::map<int64_t, int64_t> places;
  for (pictures::Entry& entry : album.entries) {
    const auto [place, is_new] = places.try_emplace(entry.label);
    if (is_new)
      place->second = pictures::place_among(names, info().classes[entry.label], album.source);
    entry.label = place->second;
  }
  album.info.classes = names;
  return pictures::to_set(std::move(album));
}

std::pair<ImageSet, ImageSet> ImageSet::hold_out(uint64_t seed) const {
  const DatasetPtr& arrays = album_->arrays;
  const bool has_classes = !arrays || arrays->fields().back().shape.rank() == 0;
  const SplitSamples split = hold_out_samples(
      has_classes ? album_->labels() : std::vector<int64_t>(size()), {.seed = seed});
  const auto part = [&](const std::vector<int64_t>& chosen) {
    pictures::Album album = *album_;
    album.entries.clear();
    for (const int64_t number : chosen) album.entries.push_back(album_->entries[number]);
    return pictures::to_set(std::move(album));
  };
  return {part(split.train), part(split.validation)};
}

MaskCoding ImageSet::find_coding(std::optional<int64_t> classes) const {
  if (!info().has_masks) fail("{}: its pictures have labels, not masks", album_->source);
  return pictures::choose_coding(album_->census, classes, album_->source);
}

ImageSplit load_image_split(const Path& path, const ImageSetOptions& options) {
  pictures::Layout layout = pictures::find_layout(path, options);
  // Before the slow survey, and again for a class whose every picture turns out to be damaged.
  pictures::check_classes(layout.train);
  pictures::Album train = survey(std::move(layout.train), options);
  pictures::check_classes(train);
  ImageSplit split{pictures::to_set(std::move(train))};
  if (layout.validation) {
    split.validation = pictures::to_set(survey(std::move(*layout.validation), options))
                           .with_classes(split.train.info().classes);
  }
  return split;
}

ImageSet load_images(const Path& path, const ImageSetOptions& options) {
  pictures::Layout layout = pictures::find_layout(path, options);
  return pictures::to_set(
      survey(std::move(layout.validation ? *layout.validation : layout.train), options));
}

}  // namespace impel
