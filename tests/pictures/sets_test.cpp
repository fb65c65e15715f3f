#include <fmt/core.h>
#include <zlib.h>

#include <cmath>
#include <set>

#include "data/pictures/mask.h"
#include "data/pictures/tiles.h"
#include "impel/image_set.h"
#include "impel/loader.h"
#include "impel/ops.h"
#include "pictures/files.h"

namespace impel::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const Preprocessing kOnePixel{1, 1, 1};

std::vector<Tensors> batches_of(const DatasetPtr& data, const LoaderOptions& options,
                                int64_t epoch = 0) {
  Loader loader(data, options);
  loader.start(epoch);
  std::vector<Tensors> batches;
  while (std::optional<Tensors> batch = loader.next()) batches.push_back(std::move(*batch));
  return batches;
}

Tensors whole(const DatasetPtr& data) {
  return batches_of(data, {.batch_size = data->size(), .shuffle = false}).front();
}

// Each picture is of one level, and this gives "level:class" for each.
std::vector<std::string> contents(const ImageSet& set) {
  const Tensors all = whole(set.labelled(kOnePixel));
  std::vector<std::string> found;
  found.reserve(set.size());
  for (int64_t i = 0; i < set.size(); ++i) {
    found.push_back(fmt::format("{}:{}", all[0].to_vector()[i],
                                set.info().classes[all[1].to_vector<int64_t>()[i]]));
  }
  std::ranges::sort(found);
  return found;
}

class Sets : public Scratch {
 protected:
  void put_plain(const std::string& name, int level) const {
    put_png(folder / name, {plain(4, 6, level)});
  }

  ImageSplit split_of(const std::string& name, const std::string& target = "") {
    notices.clear();
    return load_image_split(folder / name,
                            {.target = target, .threads = 2, .on_notice = [this](auto line) {
                               notices.emplace_back(line);
                             }});
  }

  std::string refusal(const std::string& name, const std::string& target = "") {
    return error_of([&] { return split_of(name, target); });
  }

  std::vector<std::string> notices;
};

TEST_F(Sets, ReadAFolderForEachClassAsPeopleLeaveIt) {
  put_plain("a/Train/ants/1.PNG", 1);
  put_plain("a/Train/ants/more/2.jpg", 2);
  put_plain("a/Train/bees/3.png", 3);
  put_plain("a/Valid/BEES/4.png", 4);
  put_plain("a/Train/bees/.hidden.png", 9);
  put_plain("a/Train/.ipynb_checkpoints/5.png", 9);
  put("a/Train/ants/Thumbs.db", "x");
  put("a/Train/bees/cut.png", contents_of(folder / "a/Train/bees/3.png").substr(0, 60));
  std::filesystem::create_directory_symlink("..", folder / "a/Train/ants/more/circle");

  for (const char* name : {"a", "."}) {
    const ImageSplit split = split_of(name);
    EXPECT_THAT(contents(split.train), ElementsAre("1:ants", "2:ants", "3:bees"));
    EXPECT_THAT(contents(split.validation.value()), ElementsAre("4:bees"));
    EXPECT_THAT(notices, ElementsAre(HasSubstr("2 hidden files and 1 file that is not PNG or JPEG"),
                                     HasSubstr("cut.png: cannot decode the PNG: it is truncated")));
  }
  EXPECT_FALSE(split_of("a/Train").validation);
  EXPECT_THAT(contents(load_images(folder / "a")), ElementsAre("4:BEES"));
}

TEST_F(Sets, ReadATableOfFilesHoweverItIsSaved) {
  for (const int i : {1, 2, 3}) put_plain(fmt::format("set/images/p{}.png", i), i);
  for (const char* table : {
           "file,label\nimages/p1.png,cat\nimages/p2.png,dog\nimages/p3.png,cat\n",
           "\xef\xbb\xbfPets\r\n\r\n Label ;File Name\r\ncat;images\\p1.png\r\ndog;P2.PNG\r\n"
           "Cat ;p3.png\r\n",
           "id\tbreed\np1\tcat\np2\tdog\np3\tcat\n",
           "p1.png,cat\np2.png,dog\np3.png,cat\n",
       }) {
    SCOPED_TRACE(table);
    put("set/list.csv", table);
    for (const char* name : {"set", "set/list.csv"}) {
      EXPECT_THAT(contents(split_of(name).train), ElementsAre("1:cat", "2:dog", "3:cat"));
    }
  }

  put("set/list.csv",
      "file,age,kind,split\np1.png,10,a,train\np2.png,2.0,b,Train\n"
      "p3.png,2,a,val\ngone.png,1,a,train\n");
  const ImageSplit split = split_of("set", "Age");
  EXPECT_THAT(split.train.info().classes, ElementsAre("2", "10"));
  EXPECT_THAT(contents(split.validation.value()), ElementsAre("3:2"));
  EXPECT_THAT(notices, ElementsAre(HasSubstr("line 5: there is no PNG or JPEG file \"gone.png\"")));
  EXPECT_THAT(refusal("set"), HasSubstr("say with --target"));
  EXPECT_THAT(refusal("set", "kynd"), testing::ContainsRegex("id you mean .kind"));
  put_plain("set/other/p1.png", 7);
  std::filesystem::rename(folder / "set/images", folder / "set/first");
  EXPECT_THAT(refusal("set/list.csv", "kind"), HasSubstr("line 2: \"p1.png\" could be"));
}

TEST_F(Sets, TellSplitsFromClasses) {
  // Each gives the folders, the classes, and how many pictures are validated on.
  const std::tuple<std::vector<std::string>, std::vector<std::string>, int> cases[] = {
      {{"training_set/a", "training_set/b", "test_set/a"}, {"a", "b"}, 1},
      {{"seg_train/seg_train/a", "seg_train/seg_train/b", "seg_test/b", "seg_pred"}, {"a", "b"}, 1},
      {{"birds_train/a", "birds_train/b", "birds_val/a", "test/a", "test/b"}, {"a", "b"}, 1},
      {{"a", "b", "val/a"}, {"a", "b"}, 1},
      {{"train/a", "train/b", "test/unknown"}, {"a", "b"}, 0},
      {{"train/a", "train/b", "test"}, {"a", "b"}, 0},
      {{"bus", "train"}, {"bus", "train"}, 0},
      {{"train/bus", "train/train", "val/train"}, {"bus", "train"}, 1},
      {{"bullet_train", "test_tube", "test"}, {"bullet_train", "test", "test_tube"}, 0},
      {{"mask", "no_mask"}, {"mask", "no_mask"}, 0},
      {{"10", "9", "a"}, {"9", "10", "a"}, 0}};
  for (const auto& [folders, classes, validated] : cases) {
    SCOPED_TRACE(folders[0] + " " + folders.back());
    std::filesystem::remove_all(folder / "a");
    for (const std::string& name : folders) put_plain("a/" + name + "/1.png", 1);
    const ImageSplit split = split_of("a");
    EXPECT_EQ(split.train.info().classes, classes);
    EXPECT_EQ(split.validation ? split.validation->size() : 0, validated);
  }
  EXPECT_THAT(refusal("a", "kind"), HasSubstr("has no table of files"));
  for (const char* name : {"a/train/x/1.png", "a/train/y/1.png"}) put_plain(name, 1);
  EXPECT_THAT(refusal("a"), HasSubstr("could be the training set, or a class"));
}

TEST_F(Sets, PairPicturesWithTheMasksOfTheirOwnPart) {
  const std::pair<std::vector<std::string>, bool> cases[] = {
      {{"images", "masks", "val/images", "val/masks"}, true},
      {{"train/images", "train/masks", "test/images"}, false},
      {{"train_images", "train_masks", "val_images", "val_masks"}, true},
      {{"train", "train_masks", "test"}, false},
      {{"images/train", "masks/train", "images/val", "masks/val_masks"}, true},
      {{"images/train", "masks/train", "images/val", "masks/test"}, false}};
  for (const auto& [folders, is_validated] : cases) {
    SCOPED_TRACE(folders[0] + " " + folders.back());
    std::filesystem::remove_all(folder / "a");
    for (const std::string& name : folders) put_plain("a/" + name + "/1.png", 1);
    const ImageSplit split = split_of("a");
    EXPECT_TRUE(split.train.info().has_masks);
    EXPECT_EQ(split.validation.has_value(), is_validated);
    EXPECT_EQ(notices.size(), is_validated ? 0 : 1);
  }
}

TEST_F(Sets, NeverTakeOneListedFileForAnother) {
  for (const int i : {1, 2, 3}) put_plain(fmt::format("a/dog/{}.png", i), i);
  put_plain("a/cat/1.png", 7);
  const std::string rows = "file,label\ncat/1.png,007\ndog/1.png,dog\ndog/2.png,Dog.\n";
  put("a/l.csv", rows + "cat/3.png,007\ndog/3.png,NA\ndog/1.png,dog\n");
  EXPECT_THAT(contents(split_of("a/l.csv").train), ElementsAre("1:dog", "2:dog", "7:007"));
  EXPECT_THAT(notices, ElementsAre(HasSubstr("line 7: repeats line 3"), HasSubstr("skipped 2")));
  put("a/l.csv", rows + "dog/2.png,007\n");
  EXPECT_THAT(refusal("a/l.csv"), HasSubstr("line 5: \"dog/2.png\" has another label in line 4"));

  for (const char* name : {"images/1", "masks/1", "images/2"})
    put_plain(fmt::format("s/{}.png", name), 1);
  put("s/l.csv", "gt,scan\n1.png,1.png\n2.png,2.png\n");
  EXPECT_EQ(split_of("s/l.csv").train.size(), 1);

  put("a/train.csv", rows);
  put("a/test.csv", "file,label\ndog/3.png,dog\n");
  std::filesystem::create_directory(folder / "a/images");
  EXPECT_EQ(split_of("a").validation.value().size(), 1);
  put("a/test.csv", "file\ndog/3.png\n");
  EXPECT_FALSE(split_of("a").validation);
  EXPECT_THAT(notices, ElementsAre(HasSubstr("test.csv is not validated on")));
}

TEST_F(Sets, HoldOutPicturesOfAnyProportions) {
  put_png(folder / "a/x/1.png", {plain(1, 20'000, 0)});
  put_png(folder / "a/x/2.png", {plain(20'000, 1, 0)});
  put_plain("a/y/1.png", 0);
  EXPECT_EQ(split_of("a").train.hold_out().second.size(), 1);
}

TEST_F(Sets, MatchMasksThatWereSavedByDifferentTools) {
  const Image places = blocks(20, 21, 0);
  const auto names_with = [&](const StoredPng& first, const StoredPng& second) {
    for (const char* name : {"s/images/1.png", "s/images/2.png"}) put_png(folder / name, {places});
    put_png(folder / "s/masks/1.png", first);
    put_png(folder / "s/masks/2.png", second);
    const ImageSet set = split_of("s").train;
    const Tensor classes = whole(set.tiles({1, 20, 21}, set.find_coding()))[1];
    EXPECT_EQ(bytes_of(slice(classes, 0, 0, 1)), bytes_of(slice(classes, 0, 1, 2)));
    return set.find_coding().names();
  };
  const Colour black{0, 0, 0, 255};
  const StoredPng red{places, false, {black, {200, 0, 0, 255}}};
  EXPECT_THAT(names_with(red, {places}), ElementsAre("0", "1"));
  EXPECT_THAT(names_with(red, {places, false, {{9, 0, 0, 255}, {0, 9, 0, 255}}}),
              ElementsAre("0", "1"));
  const StoredPng white{recoloured(places, {{0}, {255}})};
  EXPECT_THAT(names_with({places, false, {black, {255, 255, 255, 255}}}, white),
              ElementsAre("0", "255"));
  EXPECT_THAT(names_with({recoloured(places, {{1, 2, 3, 0}, {9, 0, 0, 255}})},
                         {recoloured(places, {{4, 5, 6, 0}, {9, 0, 0, 255}})}),
              ElementsAre("#00000000", "#090000"));
  EXPECT_THAT(error_of([&] { return names_with({places}, white); }),
              HasSubstr("2.png: has 255 where"));
  EXPECT_THAT(error_of([] {
                return pictures::decode_mask(MappedFile("data/golden/ramps.jpg").bytes(), "m");
              }),
              HasSubstr("must be black and white"));
}

TEST_F(Sets, RefuseWhatCannotBeLearnt) {
  put_plain("one/cats/1.png", 1);
  EXPECT_THAT(refusal("one"), names(folder, "only the class \"cats\""));
  put("one/dogs/notes.txt", "");
  EXPECT_THAT(refusal("one"), names(folder, "the class \"dogs\" has no"));
  put("one/dogs/1.jpg", "GIF89a");
  EXPECT_THAT(refusal("one"), names(folder, "the class \"dogs\" has no"));
  EXPECT_THAT(refusal("one/cats"), names(folder, "its pictures have no labels"));

  std::string huge = contents_of(folder / "one/cats/1.png");
  huge.replace(16, 8, std::string("\0\0\x9c\x40\0\0\x61\xa8", 8));
  const uint32_t sum = crc32(0, reinterpret_cast<const Bytef*>(&huge[12]), 17);
  for (int i = 0; i < 4; ++i) huge[29 + i] = static_cast<char>(sum >> (24 - 8 * i));
  EXPECT_THAT(refusal((put("one/dogs/1.jpg", huge), "one")),
              names(folder / "one/dogs/1.jpg", "40000 x 25000 pixels are over the limit"));

  put_plain("two/train/a/1.png", 1);
  put_plain("two/train/b/1.png", 1);
  put_plain("two/val/c/1.png", 1);
  EXPECT_THAT(refusal("two"), names(folder / "two/val", "the class \"c\", which is not one of"));

  put_plain("scans/images/1.png", 1);
  put_png(folder / "scans/masks/1.png", {plain(6, 4, 0)});
  EXPECT_THAT(refusal("scans"), names(folder / "scans/masks/1.png", "is 4 x 6 pixels, but"));
}

TEST_F(Sets, MatchClassesByNameSynonymOrNumber) {
  put_plain("a/Gong/1.png", 1);
  put_plain("a/tam_tam/1.png", 2);
  put_plain("a/0/1.png", 3);
  EXPECT_THAT(contents(split_of("a").train.with_classes({"bell, gong", "gong, tam-tam"})),
              ElementsAre("1:gong, tam-tam", "2:gong, tam-tam", "3:bell, gong"));
}

TEST_F(Sets, GoOnWhenAFileGoesBad) {
  for (const int i : {1, 2, 3}) put_plain(fmt::format("a/{}/p.png", i), i);
  const ImageSet set = split_of("a").train;
  put("a/2/p.png", "");
  const DatasetPtr data = set.labelled(kOnePixel);
  for (int turn = 0; turn < 2; ++turn)
    EXPECT_THAT(whole(data)[1].to_vector(), ElementsAre(0, 2, 2));
  EXPECT_THAT(notices, ElementsAre(HasSubstr("2/p.png: is empty; another picture stands in")));
  std::filesystem::remove_all(folder / "a");
  EXPECT_THAT(error_of([&] { return contents(set); }), names(folder / "a"));
}

TEST_F(Sets, AugmentBySeedAndEpochButNotByThreads) {
  for (int i = 0; i < 6; ++i) {
    put(fmt::format("a/{}/{}.jpg", i % 2, i), contents_of("data/golden/ramps.jpg"));
  }
  const ImageSet set = split_of("a").train;
  const DatasetPtr data = mix_up(set.labelled({3, 16, 16}, {0.1, true, true, 0.4}), 2);
  const auto seen = [&](const LoaderOptions& options, int64_t epoch) {
    const Tensors batch = batches_of(data, options, epoch).front();
    return bytes_of(batch[0]) + bytes_of(batch[1]);
  };
  EXPECT_EQ(seen({.threads = 1}, 3), seen({.threads = 4}, 3));
  EXPECT_NE(seen({}, 3), seen({}, 4));
  EXPECT_NE(seen({}, 3), seen({.seed = 1}, 3));
  EXPECT_EQ(seen({.shuffle = false}, 3), seen({.shuffle = false}, 4));

  // Red and green tell which part each crop shows.
  std::set<int> ways;
  double least = 1;
  for (int epoch = 0; epoch < 10; ++epoch) {
    const auto crops = batches_of(set.labelled({3, 16, 16}, {0.1, true, true}), {}, epoch);
    const std::vector<float> values = crops[0][0].to_vector();
    for (size_t i = 0; i < values.size(); i += 768) {
      const double width = (values[i + 12] - values[i + 4]) * 2;
      const double height = (values[i + 256 + 192] - values[i + 256 + 64]) * 2;
      ways.insert(2 * (width > 0) + (height > 0));
      least = std::min(least, std::abs(width * height) / (192 * 256));
      EXPECT_NEAR(std::log(std::abs(width / height)), 0, std::log(4.0 / 3) + 0.1);
    }
  }
  EXPECT_EQ(ways.size(), 4);
  EXPECT_NEAR(least, 0.15, 0.07);
}

TEST(MixUp, BlendsInputsAndLabelsAlike) {
  const Tensor labels = remainder(arange(400), 5);
  const DatasetPtr data = mix_up(make_dataset({one_hot(labels, 5), labels}), 5, 1);
  const Tensors batch = batches_of(data, {.batch_size = 400}).front();
  EXPECT_EQ(batch[0].to_vector(), batch[1].to_vector());
  EXPECT_NEAR(min(sum(batch[1], 1)).item(), 1, 1e-6);
  // A fifth meet their own class, and for the rest the larger share is uniform from a half to 1.
  EXPECT_NEAR(mean(max(batch[1], 1)).item(), 0.8, 0.04);
}

TEST_F(Sets, MoveMasksWithTheirPictures) {
  for (const int i : {0, 1}) {
    const Image places = blocks(i == 0 ? 70 : 20, 50, i);
    put_png(folder / fmt::format("s/Images/{}.png", i), {recoloured(places, {{0}, {200}})});
    put_png(folder / fmt::format("s/Labels/{}_mask.PNG", i), {recoloured(places, {{3}, {9}})});
  }
  const ImageSet set = split_of("s").train;
  const MaskCoding coding = set.find_coding();
  EXPECT_THAT(coding.names(), ElementsAre("3", "9"));
  for (const double least_area : {1.0, 0.5}) {
    const DatasetPtr crops = set.crops({1, 32, 32}, coding, {least_area, true, true});
    const Tensors batch = batches_of(crops, {}).front();
    const Tensor pixels = cast(squeeze(batch[0], 1), DType::I32);
    EXPECT_GT(sum(batch[1] == -100).item(), 0);
    EXPECT_GT(mean(cast(batch[1] >= 0, DType::F32)).item(), 0.7);
    // Only a corner, where four pixels blend, can be further from its own class than from the
    // other.
    EXPECT_LE(max(where(batch[1] >= 0, abs(pixels - 200 * batch[1]), 0)).item(),
              least_area == 1 ? 0 : 150);
  }
  const Tensors tiles = whole(set.tiles({1, 32, 32}, coding));
  EXPECT_EQ(sum(tiles[1] >= 0).item(), 90 * 50);
  EXPECT_EQ(sum(logical_and(squeeze(tiles[0], 1) == 200, tiles[1] == 0)).item(), 0);
}

TEST(Tiles, OwnEachPixelOnceAndAwayFromTheirEdges) {
  for (int64_t size = 1; size < 300; ++size) {
    int64_t next = 0;
    for (const auto& [box, owned] : pictures::tiles_of({1, size}, {1, 16, 64})) {
      ASSERT_EQ(owned.left, next);
      next += owned.width;
      ASSERT_LE(box.left + box.width, size);
      ASSERT_GE(owned.left - box.left, box.left == 0 ? 0 : 8);
      ASSERT_GE(box.left + box.width - next, next == size ? 0 : 8);
    }
    ASSERT_EQ(next, size);
  }
}

TEST_F(Sets, WriteMasksWithTheValuesThatTheyRead) {
  const Image places = blocks(20, 21, 0);
  std::vector<Colour> palette(256, {0, 0, 0, 255});
  palette[4] = {128, 0, 0, 255};
  const std::pair<StoredPng, std::vector<std::string>> cases[] = {
      {{recoloured(places, {{0}, {255}})}, {"0", "255"}},
      {{recoloured(places, {{0, 1}, {3, 232}}), true}, {"1", "1000"}},
      {{recoloured(places, {{0, 0, 0}, {255, 0, 16}})}, {"#000000", "#ff0010"}},
      {{recoloured(places, {{0, 0, 0, 0}, {0, 0, 0, 255}})}, {"#00000000", "#000000"}},
      {{recoloured(places, {{0}, {4}}), false, palette}, {"0", "4"}}};
  put_png(folder / "s/images/1.png", {places});
  for (const auto& [stored, labels] : cases) {
    put_png(folder / "s/masks/1.png", stored);
    const MaskCoding coding = split_of("s").train.find_coding();
    EXPECT_EQ(coding.names(), labels);
    write_file(folder / "out.png",
               pictures::encode_mask(
                   {{20, 21}, coding.classes, {places.pixels.begin(), places.pixels.end()}}));
    EXPECT_EQ(contents_of(folder / "out.png"), contents_of(folder / "s/masks/1.png"));
  }
}

TEST_F(Sets, TellClassesFromUnlabelledPixelsAndFromBlur) {
  const auto coding_of = [&](const Image& mask, std::optional<int64_t> classes = {}) {
    put_png(folder / "s/images/1.png", {mask});
    put_png(folder / "s/masks/1.png", {mask});
    return split_of("s").train.find_coding(classes);
  };
  const Image thirds = painted(9, 9, 1, [](int64_t y, auto...) { return y / 3; });
  const Image bordered = recoloured(thirds, {{0}, {1}, {255}});
  EXPECT_THAT(coding_of(bordered).names(), ElementsAre("0", "1"));
  EXPECT_THAT(coding_of(bordered, 3).names(), ElementsAre("0", "1", "255"));
  EXPECT_THAT(coding_of(recoloured(thirds, {{0}, {127}, {255}})).names(),
              ElementsAre("0", "127", "255"));
  EXPECT_THAT(error_of([&] { return coding_of(plain(3, 3, 7)); }), HasSubstr("every mask is 7"));
  const Image smoothed = resize_image(recoloured(blocks(60, 60, 0), {{0}, {255}}), 83, 83);
  EXPECT_THAT(error_of([&] { return coding_of(smoothed); }), HasSubstr("as smoothing leaves"));

  const MaskCoding other = coding_of(recoloured(thirds, {{0}, {1}, {1}}));
  std::ignore = coding_of(thirds);
  EXPECT_THAT(error_of([&] { return split_of("s").train.tiles({1}, other); }),
              names(folder / "s/masks/1.png", "has the value 2"));
}

TEST_F(Sets, KeepScansAtFullDepth) {
  put_png(folder / "a/deep/1.png", {recoloured(plain(2, 2, 0), {{1, 2}}), true});
  put_plain("a/shallow/1.png", 200);
  EXPECT_THAT(whole(split_of("a").train.labelled(kOnePixel))[0].to_vector(),
              ElementsAre(testing::FloatEq(258.0 / 257), 200));
}

}  // namespace
}  // namespace impel::test
