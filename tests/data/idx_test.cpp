#include "impel/idx.h"

#include <zlib.h>

#include <bit>
#include <cmath>

#include "formats/scratch.h"

namespace impel::test {
namespace {

using testing::ElementsAre;

template <class T>
std::string big_endian(const std::vector<T>& values) {
  std::string bytes;
  for (const T value : values) {
    const auto stored = std::bit_cast<std::array<char, sizeof(T)>>(value);
    bytes.append(stored.rbegin(), stored.rend());
  }
  return bytes;
}

std::string idx(const std::vector<uint32_t>& shape, const std::string& data, char type = 0x08) {
  return std::string{0, 0, type, static_cast<char>(shape.size())} + big_endian(shape) + data;
}

std::string gzip(std::string plain) {
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  std::string packed(plain.size() + 100, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_in = plain.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

Tensors batch_of(const DatasetPtr& data, const std::vector<int64_t>& samples) {
  return read_batch(*data, samples);
}

class Idx : public Scratch {
 protected:
  DatasetPtr load(const std::string& images_file, const std::string& labels_file) const {
    return load_idx(put("images", images_file), put("labels", labels_file));
  }

  // Fills a new folder. Test sets get one sample, and the others three.
  Path folder_of(const std::vector<std::string>& files) {
    const Path name = "set" + std::to_string(folders_++);
    for (const std::string& file : files) {
      const auto has = [&](const char* word) { return strcasestr(file.c_str(), word) != nullptr; };
      std::string bytes = has("image") ? images : labels;
      if (has("t10k") || has("test"))
        bytes = has("image") ? idx({1, 2, 2}, "wxyz") : idx({1}, "\1");
      put(name / file, has(".gz") ? gzip(bytes) : bytes);
    }
    return folder / name;
  }

  const std::string images = idx({3, 2, 2}, "abcdefghijkl");
  const std::string labels = idx({3}, "\2\1\7");

 private:
  int folders_ = 0;
};

TEST_F(Idx, ReadsPlainAndGzippedAlike) {
  const uint64_t fingerprint = load(images, labels)->fingerprint();
  for (const std::string& file :
       {images, gzip(images), gzip(images.substr(0, 6)) + gzip(images.substr(6)) + gzip(""),
        gzip(images) + std::string(9, '\0')}) {
    const DatasetPtr data = load(file, gzip(labels));
    const Tensors batch = batch_of(data, {2, 0});
    EXPECT_EQ(batch[0].type(), (TensorType{DType::U8, {2, 1, 2, 2}}));
    EXPECT_EQ(bytes_of(batch[0]), "ijklabcd");
    EXPECT_THAT(batch[1].to_vector<int64_t>(), ElementsAre(7, 2));
    EXPECT_EQ(data->fingerprint(), fingerprint);
  }
  EXPECT_NE(load(images, idx({3}, "\2\1\6"))->fingerprint(), fingerprint);
}

TEST_F(Idx, ReadsEveryElementType) {
  const std::pair<char, std::string (*)(int, int)> types[] = {
      {0x09, [](int a, int b) { return big_endian<int8_t>({int8_t(a), int8_t(b)}); }},
      {0x0B, [](int a, int b) { return big_endian<int16_t>({int16_t(a), int16_t(b)}); }},
      {0x0C, [](int a, int b) { return big_endian<int32_t>({a, b}); }},
      {0x0D, [](int a, int b) { return big_endian<float>({float(a), float(b)}); }},
      {0x0E, [](int a, int b) { return big_endian<double>({double(a), double(b)}); }}};
  for (const auto& [code, encode] : types) {
    const DatasetPtr data =
        load(idx({2, 1}, encode(-5, 90), code), idx({2, 1}, encode(3, 0), code));
    const Tensor values = batch_of(data, {0, 1})[0];
    EXPECT_EQ(values.type(), (TensorType{DType::F32, {2, 1}}));
    EXPECT_THAT(values.to_vector(), ElementsAre(-5, 90));
    EXPECT_THAT(data->labels(1), ElementsAre(3, 0));
  }
}

TEST_F(Idx, PutsChannelsFirst) {
  for (const std::string& file :
       {idx({1, 5, 1, 2}, "aAbBcCdDeE"), idx({1, 2, 5, 1}, "abcdeABCDE")}) {
    const Tensor image = batch_of(load(file, idx({1}, "\1")), {0})[0];
    EXPECT_EQ(image.shape(), (Shape{1, 2, 5, 1}));
    EXPECT_EQ(bytes_of(image), "abcdeABCDE");
  }
}

TEST_F(Idx, FindsFilesUnderTheNamesUsersHave) {
  const std::vector<std::string> layouts[] = {
      {"train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz", "t10k-images-idx3-ubyte.gz",
       "t10k-labels-idx1-ubyte.gz", "train-images-idx3-ubyte", "t10k-labels-idx1-ubyte"},
      {"train-images.idx3-ubyte", "train-labels.idx1-ubyte", "t10k-images.idx3-ubyte",
       "t10k-labels.idx1-ubyte", "train-images-idx3-ubyte/train-images-idx3-ubyte"},
      {"TRAIN-IMAGES-IDX3-UBYTE.GZ", "Train_Labels.idx", "Test_Images", "test-labels (1).gz"},
      {"emnist-digits-train-images-idx3-ubyte", "emnist-digits-train-labels-idx1-ubyte",
       "emnist-digits-test-images-idx3-ubyte", "emnist-digits-test-labels-idx1-ubyte",
       "._emnist-digits-train-images-idx3-ubyte", "other-train-images.md5", "README"},
      {"raw/train-images", "raw/train-labels", "raw/t10k-images", "raw/t10k-labels"},
  };
  for (const auto& files : layouts) {
    SCOPED_TRACE(files[0]);
    const Path path = folder_of(files);
    const Split split = load_idx_split(path);
    EXPECT_EQ(split.train->size(), 3);
    ASSERT_TRUE(split.validation);
    EXPECT_EQ(split.validation->size(), 1);
    EXPECT_EQ(load_idx(path)->size(), 1);

    const Split single = load_idx_split(path / files[0]);
    EXPECT_THAT(single.train->labels(1), ElementsAre(2, 1, 7));
    EXPECT_FALSE(single.validation);
  }
}

TEST_F(Idx, UsesAFoldersOnlySet) {
  for (const std::string stem : {"train-", "digits-", ""}) {
    const Path path = folder_of({stem + "images.idx", stem + "labels.idx"});
    EXPECT_EQ(load_idx(path)->size(), 3);
    EXPECT_FALSE(load_idx_split(path).validation);
  }
}

TEST_F(Idx, NamesWhatIsWrongWithAFolder) {
  const auto error = [](const Path& path) {
    return error_of([&] { return load_idx_split(path); });
  };
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{"README"}, "holds no train-images-idx3-ubyte"},
      {{"t10k-images", "t10k-labels"}, "holds no train-images-idx3-ubyte"},
      {{"train-images"}, "expected train-labels-idx1-ubyte"},
      {{"train-images", "train-labels", "t10k-images"}, "expected t10k-labels-idx1-ubyte"},
      {{"train-images", "train-labels", "t10k-labels"}, "expected t10k-images-idx3-ubyte"},
      {{"a-train-images", "a-train-labels", "b-train-images"}, "a-train-* and b-train-*"},
  };
  for (const auto& [files, cause] : cases)
    EXPECT_THAT(error(folder_of(files)), names(folder, cause));

  const Path set = folder_of({"train-images", "train-labels", "t10k-images", "t10k-labels"});
  EXPECT_THAT(error(set / "absent"), names(set / "absent", "No such file"));
  EXPECT_THAT(error(set / "train-labels"), names(set / "train-labels", "give the images file"));
  EXPECT_THAT(error(put("x", images)), names(folder / "x", "where its labels are"));
  const Path wider = put(set / "t10k-images", idx({1, 1, 4}, "wxyz"));
  EXPECT_THAT(error(set), names(wider, "u8[1, 1, 4], but"));
  put(set / "train-labels.idx", idx({3}, "\1\1\1"));
  EXPECT_THAT(error(set), names(set / "train-labels", "remove one"));
}

TEST_F(Idx, NamesWhatIsWrongWithTheImages) {
  const std::pair<std::string, const char*> plain_or_gzipped[] = {
      {"", "is empty"},
      {images.substr(0, 10), "ends at byte 10, within its header"},
      {images.substr(0, 25), "promises 3 samples, [3, 2, 2], but the data ends after 2"},
      {images + "\n", "stray bytes after the 3 samples"},
      {"<!DOCTYPE html>", "web page"},
      {"PK\3\4....", "zip archive"},
      {"1,2,3\n", "not an IDX file"},
      {std::string("\3\10\0\0", 4) + images.substr(4), "little-endian"},
      {idx({1, 1, 1, 1, 1}, "x"), "claims 5 axes"},
      {idx({0, 28, 28}, ""), "holds no data"},
      {idx({~0U, ~0U, ~0U, ~0U}, ""), "over the limit"},
      {idx({1'000'000'000, 28, 28}, ""), "is truncated"},
      {labels, "labels and not images"},
  };
  const auto error = [&](const std::string& file) {
    return error_of([&] { return load(file, labels); });
  };
  for (const auto& [file, cause] : plain_or_gzipped) {
    EXPECT_THAT(error(file), names(folder / "images", cause));
    EXPECT_THAT(error(gzip(file)), names(folder / "images", cause));
  }
  EXPECT_THAT(error(gzip(gzip(images))), names(folder / "images", "gzipped twice"));
  EXPECT_THAT(error(gzip(images) + "junk"), names(folder / "images", "4 stray bytes"));
  EXPECT_THAT(error_of([&] { return load(labels, images); }), names(folder / "images", "swapped"));

  const DatasetPtr data = load(idx({3, 1}, big_endian<float>({0, NAN, 0}), 0x0D), labels);
  EXPECT_THAT(error_of([&] { return batch_of(data, {1}); }), names(folder / "images", "sample 1"));
}

TEST_F(Idx, NamesWhatIsWrongWithTheLabels) {
  const std::pair<std::string, const char*> cases[] = {
      {idx({2}, "\1\1"), "holds 2 labels, but"},
      {images, "one value for each sample"},
      {idx({3}, "\1\1\xff", 0x09), "sample 2: the label -1 is out of range"},
      {idx({3}, big_endian<int32_t>({0, 1 << 30, 0}), 0x0C), "sample 1: the label 1073741824"},
      {idx({3}, big_endian<float>({0.5, 0, 0}), 0x0D), "sample 0: the label 0.5"},
      {idx({3}, big_endian<float>({NAN, 0, 0}), 0x0D), "sample 0: the label nan"},
  };
  for (const auto& c : cases) {
    EXPECT_THAT(error_of([&] { return load(images, c.first); }),
                names(folder / "labels", c.second));
  }
  EXPECT_THAT(error_of([&] { check_labels(*subset(load(images, labels), {2}), 1, 7); }),
              names(folder / "labels", "sample 2: the label 7 is out of range"));
}

TEST_F(Idx, RefusesEveryTruncation) {
  for (const std::string& whole : {images, gzip(images)}) {
    for (size_t size = 1; size < whole.size(); ++size) {
      ASSERT_THAT(error_of([&] { return load(whole.substr(0, size), labels); }),
                  names(folder / "images", "truncated"))
          << size;
    }
  }
}

TEST_F(Idx, SurvivesRandomDamage) {
  const uint64_t clean = load(images, labels)->fingerprint();
  for (const std::string& whole : {images, gzip(images)}) {
    for (uint64_t seed = 0; seed < 1000; ++seed) {
      uint64_t found = clean;
      const std::string error =
          error_of([&] { found = load(corrupted(whole, seed), labels)->fingerprint(); });
      ASSERT_THAT(error, testing::AnyOf("", names(folder))) << seed;
      // Only gzip has a checksum, by which changed pixels can be noticed.
      ASSERT_TRUE(whole == images || found == clean) << seed;
    }
  }
}

}  // namespace
}  // namespace impel::test
