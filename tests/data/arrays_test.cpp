#include "data/arrays/sets.h"

#include <cmath>
#include <numeric>

#include "data/arrays/npy.h"
#include "data/npy.h"
#include "formats/resident.h"
#include "impel/ops.h"
#include "support/compare.h"

namespace impel::test {
namespace {

using testing::ElementsAre;

Path numpy_file(const std::string& name) { return Path("data/golden") / name; }

Tensor ramp(DType dtype, int from = 0) {
  return cast(reshape(arange(24) + from, {2, 3, 4}), dtype);
}

Tensors all_samples(const DatasetPtr& data) {
  std::vector<int64_t> samples(data->size());
  std::iota(samples.begin(), samples.end(), 0);
  return read_batch(*data, samples);
}

class Arrays : public Scratch {
 protected:
  // A new folder with an .npy file for each array.
  Path save(const std::map<std::string, Tensor>& arrays) {
    const Path name = std::to_string(++folders_);
    for (const auto& [stem, array] : arrays) put(name / (stem + ".npy"), npy_of(array));
    return folder / name;
  }

  Tensor input_from(const Tensor& x) {
    return all_samples(load_array_inputs(save({{"anything", x}})))[0];
  }

  Tensor target_from(const Tensor& y) {
    return all_samples(load_arrays(save({{"x", zeros({y.dim(0), 2, 3})}, {"y", y}})))[1];
  }

 private:
  int folders_ = 0;
};

TEST_F(Arrays, ReadsEveryTypeInEitherOrderOfBytesAndElements) {
  EXPECT_TRUE(all_close(load_npy(numpy_file("counting.npy")), ramp(DType::F32)));
  const std::map<std::string, DType> types{
      {"u1", DType::U8},  {"i1", DType::I8},  {"u2", DType::I32}, {"i2", DType::I32},
      {"u4", DType::I64}, {"i4", DType::I32}, {"u8", DType::I64}, {"i8", DType::I64},
      {"f2", DType::F16}, {"f4", DType::F32}, {"f8", DType::F32}};
  const auto arrays = load_npz(numpy_file("every_type.npz"));
  EXPECT_EQ(arrays.size(), 2 * types.size());
  for (const auto& [name, array] : arrays) {
    const Tensor expected = ramp(types.at(name.substr(0, 2)), name[0] == 'u' ? 0 : -12);
    EXPECT_TRUE(all_close(array, expected)) << name;
  }
}

TEST_F(Arrays, AConvertedArrayIsNotHeldTwice) {
  const Path path = put("wide.npy", npy_of("'<f8'", "(131072,)", std::string(1 << 20, '\0')));
  const NpyArray array = NpyArray::map(path);
  EXPECT_EQ(array.to_tensor().to_vector().back(), 0);
  EXPECT_LT(resident_share(path), 0.5);
}

TEST_F(Arrays, ReadsEdgesVersionsAndZip64) {
  const auto edges = load_npz(numpy_file("edges.npz"));
  EXPECT_TRUE(all_close(edges.at("scalar"), scalar(0.1)));
  EXPECT_TRUE(all_close(edges.at("empty"), zeros({0, 3}, DType::I32)));
  EXPECT_TRUE(all_close(edges.at("flags"), Tensor({true, false, true}, {3})));
  EXPECT_THAT(edges.at("large").to_vector<int64_t>(), ElementsAre(INT64_MAX, (1LL << 53) + 1));

  const auto versions = load_npz(numpy_file("zip64.npz"));
  for (const char* name : {"version_1", "version_2", "version_3"}) {
    EXPECT_TRUE(all_close(versions.at(name), ramp(DType::F32))) << name;
  }
  const Path other_writer =
      put("a.npy", npy_of(R"({"shape":(2L,),"fortran_order":False,"descr":"u1"})", "\7\5"));
  EXPECT_THAT(load_npy(other_writer).to_vector<uint8_t>(), ElementsAre(7, 5));
}

TEST_F(Arrays, RefusesWhatItCannotHoldByName) {
  const std::string good = contents_of(numpy_file("counting.npy"));
  const std::pair<std::string, std::string> cases[] = {
      {npy_of("'|O'", "(1,)", "\x80"), "pickled Python objects"},
      {npy_of("'<U3'", "(0,)", ""), "strings ('<U3')"},
      {npy_of("[('a', '<f4')]", "(0,)", ""), "structured type"},
      {npy_of("'<c8'", "(0,)", ""), "complex numbers"},
      {npy_of("'<M8[D]'", "(0,)", ""), "dates"},
      {npy_of("'<u8'", "(1,)", std::string(8, '\xff')), "18446744073709551615, which is too large"},
      {npy_of("'<f4'", "(4000000000, 4000000000, 0)", ""), "over the limit"},
      {npy_of("'<f4'", "(1000000000000,)", ""), "takes 4000000000000 bytes, but 0 are there"},
      {npy_of("'<f4'", "(-1,)", ""), "damaged at byte 61: expected a size"},
      {npy_of("{'descr': '<f4'}"), "expected a name in quotes"},
      {std::string("\x93NUMPY\2\0\xff\xff\xff\x7f", 12), "over the limit"},
      {std::string("\x93NUMPY\4\0", 8), "version 4"},
      {good + "x", "1 stray bytes"},
      {"", "it is empty"},
      {"\x80\4", "it is a pickle"},
      {contents_of(numpy_file("edges.npz")), "name it .npz"},
  };
  for (const auto& [bytes, cause] : cases) {
    const Path path = put("bad.npy", bytes);
    EXPECT_THAT(error_of([&] { return load_npy(path); }), names(path, cause));
  }
  const Path misnamed = put("bad.npz", good);
  EXPECT_THAT(error_of([&] { return load_npz(misnamed); }), names(misnamed, "name it .npy"));
  const Path sets = numpy_file("three_sets.npz");
  EXPECT_THAT(error_of([&] { return load_npz(sets); }),
              names(sets, "label_names\": holds strings"));
}

TEST_F(Arrays, NeverMisreadsADamagedArchive) {
  const std::string good = contents_of(numpy_file("zip64.npz"));
  const Tensor expected = ramp(DType::F32);
  int refused = 0;
  for (uint64_t seed = 0; seed < 600; ++seed) {
    const Path path =
        put("a.npz", seed < 100 ? good.substr(0, seed * good.size() / 100) : corrupted(good, seed));
    const std::string error = error_of([&] {
      for (const auto& [name, x] : load_npz(path)) EXPECT_TRUE(all_close(x, expected)) << seed;
    });
    if (error.empty() && seed >= 100) continue;
    EXPECT_THAT(error, names(path)) << seed;
    ++refused;
  }
  EXPECT_GT(refused, 400);

  std::string bomb = contents_of(numpy_file("every_type.npz"));
  bomb.replace(bomb.find("PK\1\2") + 24, 4, "\xfe\xff\xff\x7f");
  const Path path = put("bomb.npz", bomb);
  EXPECT_THAT(error_of([&] { return load_npz(path); }), names(path, "claims 2147483646 bytes"));
}

TEST_F(Arrays, SurvivesADamagedHeader) {
  const std::string good = contents_of(numpy_file("counting.npy"));
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Path path = put("a.npy", corrupted(good.substr(0, 80), seed) + good.substr(80));
    const std::string error = error_of([&] { EXPECT_EQ(load_npy(path).bytes().size(), 96); });
    EXPECT_THAT(error, testing::AnyOf("", names(path))) << seed;
  }
}

TEST_F(Arrays, ArchivesGiveTheirSets) {
  const Path path = numpy_file("three_sets.npz");
  const Split split = load_array_split(path);
  const Tensor images = cast(permute(reshape(arange(180), {3, 4, 5, 3}), {0, 3, 1, 2}), DType::U8);
  EXPECT_TRUE(all_close(all_samples(split.train), {images, Tensor({2L, 0L, 1L}, {3})}));
  EXPECT_THAT(split.validation->labels(1), ElementsAre(2, 0));
  EXPECT_EQ(load_arrays(path)->fingerprint(), split.validation->fingerprint());
  EXPECT_TRUE(all_close(all_samples(load_array_inputs(path)), {slice(images, 0, 0, 2)}));

  const std::string pair = contents_of(numpy_file("unnamed.npz"));
  const Split alone = load_array_split(put("Test.NPZ", pair));
  EXPECT_TRUE(all_close(all_samples(alone.train),
                        {Tensor({0.5, 1.0, 2.0, 3.0}, {2, 2}), Tensor({1L, 0L}, {2})}));
  EXPECT_EQ(alone.validation, nullptr);
  put("train.npz", pair);
  put("._train.npz", "junk");
  EXPECT_THAT(load_array_split(folder).validation->locate(1, 0),
              names(folder / "Test.NPZ", "arr_1"));
}

TEST_F(Arrays, KnowsTheNamesThatPeopleUse) {
  const std::array<const char*, 4> spellings[] = {
      {"x_train", "y_train", "x_test", "y_test"},
      {"X", "Y", "X_val", "Y_val"},
      {"trainX", "trainY", "testX", "testY"},
      {"XTrain", "ytrain", "Xvalid", "yvalid"},
      {"kmnist-train-imgs", "kmnist-train-labels", "kmnist-test-imgs", "kmnist-test-labels"},
      {"features", "targets", "dev features", "dev targets"},
      {"training.data", "training.target", "validation.data", "validation.target"},
  };
  for (const auto& [x, y, other_x, other_y] : spellings) {
    const Path path = save({{x, zeros({3, 2})},
                            {y, arange(3)},
                            {other_x, zeros({2, 2})},
                            {other_y, arange(2)},
                            {"label_counts", arange(7)}});
    EXPECT_TRUE(holds_arrays(path));
    const Split split = load_array_split(path);
    EXPECT_THAT(split.train->labels(1), ElementsAre(0, 1, 2)) << x;
    EXPECT_THAT(split.validation->labels(1), ElementsAre(0, 1)) << x;
    EXPECT_EQ(load_arrays(path / (std::string(x) + ".npy"))->size(), 3) << x;
  }
  EXPECT_FALSE(holds_arrays(folder));

  const Path contest =
      save({{"x_train", zeros({3, 2})}, {"y_train", arange(3)}, {"x_test", zeros({5, 2})}});
  EXPECT_EQ(load_array_split(contest).validation, nullptr);
  EXPECT_EQ(load_array_inputs(contest)->size(), 5);
}

TEST_F(Arrays, InputsBecomeVectorsOrChannelsFirst) {
  EXPECT_TRUE(all_close(input_from(arange(2)), Tensor({0.0, 1.0}, {2, 1})));
  EXPECT_TRUE(all_close(input_from(ramp(DType::U8)), unsqueeze(ramp(DType::U8), 1)));
  for (const Dims& sizes : {Dims{1, 3, 5, 6}, {1, 1, 5, 5}, {1, 13, 16, 16}, {1, 3, 3, 3}}) {
    const Tensor images = reshape(arange(Shape(sizes).elements(), DType::F32), sizes);
    EXPECT_TRUE(all_close(input_from(images), images));
    if (sizes[1] == sizes[3]) continue;
    EXPECT_TRUE(all_close(input_from(permute(images, {0, 2, 3, 1})), images));
  }
  // Fortran's order is that of the transposed array.
  const std::string columns = bytes_of(permute(ramp(DType::F32), {2, 1, 0}));
  const Path path =
      put("f.npy", npy_of("{'descr': '<f4', 'fortran_order': True, 'shape': (2, 3, 4)}", columns));
  EXPECT_TRUE(all_close(all_samples(load_array_inputs(path)), {unsqueeze(ramp(DType::F32), 1)}));
}

TEST_F(Arrays, TargetsBecomeClassesRowsOrMasks) {
  const Tensor classes({2L, 0L, 1L}, {3});
  for (const Tensor& y : {classes, cast(unsqueeze(classes, 1), DType::F32), one_hot(classes, 3)}) {
    EXPECT_TRUE(all_close(target_from(y), classes));
  }
  for (const Tensor& y : {Tensor({0.5, 2.0}, {2}), Tensor({-1.0, 2.0}, {2}),
                          Tensor({452600.0, 2.0}, {2}), Tensor({1L, 1L, 0L, 1L}, {2, 2})}) {
    EXPECT_TRUE(all_close(target_from(y), reshape(cast(y, DType::F32), {2, -1})));
  }
  const Tensor masks = reshape(arange(12), {2, 2, 3});
  for (const Tensor& y : {cast(masks, DType::U8), unsqueeze(masks, 1), unsqueeze(masks * 1.0, 3)}) {
    EXPECT_TRUE(all_close(target_from(y), masks));
  }
  const Path partly_whole = save({{"x", zeros({1, 2})},
                                  {"y", Tensor({0.5}, {1})},
                                  {"x_val", zeros({1, 2})},
                                  {"y_val", ones({1})}});
  EXPECT_TRUE(all_close(all_samples(load_arrays(partly_whole))[1], ones({1, 1})));
}

TEST_F(Arrays, MistakesInASetNameTheirCause) {
  const Tensor x = zeros({2, 3, 4});
  const Tensor y = arange(2);
  const std::pair<std::map<std::string, Tensor>, std::string> cases[] = {
      {{{"a", x}, {"b", y}}, "has no inputs among 'a.npy', 'b.npy'"},
      {{{"x", x}, {"answers", y}}, "has no targets among 'answers.npy', 'x.npy'"},
      {{{"x", x}, {"y", y}, {"x_val", x}}, "has no targets for validation"},
      {{{"x", x}, {"y", y}, {"y_val", y}}, "has no inputs for its targets"},
      {{{"x_test", x}, {"y_test", y}}, "has no inputs to train on"},
      {{{"x", x}, {"labels", y}, {"masks", x}}, "both 'labels.npy' and 'masks.npy'"},
      {{{"x", x}, {"y", arange(3)}}, "y.npy: holds 3 samples, but"},
      {{{"x", zeros({0, 3})}, {"y", arange(0)}}, "holds no samples"},
      {{{"x", zeros({2, 1, 1, 1, 1})}, {"y", y}}, "at most 4 axes"},
      {{{"x", x}, {"y", y - 1}}, "y.npy, sample 0: holds -1, but classes are"},
      {{{"x", x}, {"y", Tensor({0.0F, NAN}, {2})}}, "y.npy, sample 1: holds nan"},
      {{{"x", Tensor({0.0F, INFINITY}, {2})}, {"y", y}}, "x.npy, sample 1: holds inf"},
      {{{"x", x}, {"masks", x + 0.5}}, "masks.npy, sample 0: holds 0.5"},
      {{{"x", x}, {"masks", zeros({2, 4, 3})}}, "masks of [4, 3], which do not fit"},
      {{{"x", x}, {"masks", zeros({2, 3, 4, 2})}}, "save their argmax"},
      {{{"x", x}, {"y", y}, {"x_val", zeros({2, 12})}, {"y_val", y}}, "its samples are f32[12]"},
  };
  for (const auto& [arrays, cause] : cases) {
    const Path path = save(arrays);
    EXPECT_THAT(error_of([&] { return all_samples(load_array_split(path).train); }),
                names(path, cause));
  }
}

}  // namespace
}  // namespace impel::test
