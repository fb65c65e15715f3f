#include <fmt/core.h>
#include <png.h>
#include <zlib.h>

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "cli/program.h"
#include "impel/device.h"

namespace impel::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kImages = "data/train-images-idx3-ubyte";
constexpr const char* kLabels = "data/train-labels-idx1-ubyte";
constexpr const char* kTestLabels = "data/t10k-labels-idx1-ubyte";
constexpr size_t kFirstLabel = 8;

class Commands : public Program {
 protected:
  [[nodiscard]] Json json(const std::string& arguments) const {
    return Json::parse(succeed(arguments + " --json"));
  }

  void train_model(const std::string& more = "") const {
    succeed("train mlp --data data --out model --epochs 3 --batch-size 16 " + more);
  }

  void put_png(const Path& name, int label, int side, int channels) const {
    png_image image{.version = PNG_IMAGE_VERSION};
    image.width = image.height = side;
    image.format = channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
    ASSERT_TRUE(png_image_write_to_file(&image, put(name, "").c_str(), 0,
                                        picture(label, side, 9, channels).data(), 0, nullptr));
  }

  void compress(const std::string& name) const {
    const std::string bytes = contents_of(folder / name);
    gzFile file = gzopen((folder / (name + ".gz")).c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    remove(name);
  }

  void remove(const Path& name) const { std::filesystem::remove_all(folder / name); }
  void cut(const Path& name, size_t size) const {
    put(name, contents_of(folder / name).substr(0, size));
  }
};

TEST_F(Commands, ABuiltInNameIsTheArchitectureToTrainAndAFolderToScore) {
  put("t.csv", "a,label\n1,x\n2,y\n3,x\n4,y\n5,x\n6,y\n7,x\n8,y\n9,x\n10,y\n");
  for (int i = 0; i < 2; ++i) succeed("train mlp --data t.csv --steps 1 --out mlp --resume");
  succeed("eval mlp --data t.csv");
  std::filesystem::rename(folder / "mlp", folder / "cnn");
  EXPECT_THAT(run("train cnn --data data --steps 1 --out a").err, HasSubstr("model   cnn"));
  EXPECT_THAT(run("train ./cnn --data t.csv --steps 1 --out b").err, HasSubstr("model   mlp"));
  EXPECT_THAT(run("eval a --data data --beams 2"), refused("for translation"));
}

TEST_F(Commands, EachModelLearnsAndEvalGivesTheSameFigures) {
  for (const std::string model : {"mlp", "cnn"}) {
    const Json result = json(fmt::format("train {0} --data data --epochs 8 --out {0}", model));
    EXPECT_EQ(result.at("device"), "cpu");
    EXPECT_EQ(result.at("steps"), 24);
    EXPECT_EQ(result.at("val").at("samples"), 40);
    EXPECT_EQ(result.at("val").at("accuracy"), 1.0);
    for (const char* key : {"seconds", "train_loss", "planned_bytes", "peak_bytes"}) {
      EXPECT_GT(result.at(key), 0) << key;
    }
    EXPECT_EQ(json("eval " + model + " --data data"), result.at("val"));
  }
}

TEST_F(Commands, EachTrainingFlagChangesTheWeightsAndNothingElseDoes) {
  const auto weights = [&](const std::string& flags) {
    succeed("train mlp --data data --steps 6 --keep last --out model --overwrite " + flags);
    return contents_of(folder / "model/model.safetensors");
  };
  std::set<std::string> seen{weights("")};
  for (const char* flags : {"--seed 1", "--lr 1e-3", "--optimizer sgd", "--schedule cosine",
                            "--schedule linear", "--schedule constant", "--warmup 0", "--warmup 4",
                            "--schedule linear --warmup 2", "--weight-decay 0.5", "--clip 0.01"}) {
    EXPECT_TRUE(seen.insert(weights(flags)).second) << flags;
  }
  compress(kImages);
  EXPECT_TRUE(seen.contains(weights("--checkpoint-every 2 --precision fp32 --device cpu")));
}

TEST_F(Commands, MicroBatchesGiveTheSameLoss) {
  const std::string command = "train cnn --data data --steps 6 --optimizer sgd";
  EXPECT_NEAR(json(command + " --micro-batch-size 24").at("train_loss"),
              json(command).at("train_loss"), 1e-4);
}

TEST_F(Commands, PatienceStopsTheRunAndTheBestEpochIsSaved) {
  for (int i = 0; i < 40; ++i) set_byte(kTestLabels, kFirstLabel + i, (i + 1) % kClasses);
  const Json result = json(
      "train mlp --data data --out model --schedule constant --epochs 30 "
      "--patience 2 --monitor loss");
  EXPECT_EQ(result.at("status"), "stopped_early");
  EXPECT_EQ(result.at("epochs"), 3);
  EXPECT_EQ(result.at("best_epoch"), 1);
  EXPECT_EQ(json("eval model --data data"), result.at("val"));
}

TEST_F(Commands, ValidationDataIsGivenOrHeldOut) {
  put_set("other/train", 24, 3);
  EXPECT_EQ(json("train mlp --steps 1 --data data --val other")["val"]["samples"], 24);
  const Outcome held = run(std::string("train mlp --steps 1 --json --data ") + kImages);
  EXPECT_EQ(Json::parse(held.out)["val"]["samples"], 32);
  EXPECT_THAT(held.err, HasSubstr("128 samples of [1, 8, 8] in 4 classes; 32 more held out"));
}

TEST_F(Commands, ASavedModelIsFineTuned) {
  train_model();
  const Json before = json("eval model --data data");
  const Json tuned = json("train model --data data --steps 1 --lr 1e-9");
  EXPECT_NEAR(tuned.at("val").at("loss"), before.at("loss"), 1e-6);
}

TEST_F(Commands, PredictTakesFilesAndFoldersOfAnySizeAndColour) {
  train_model("--labels nw,ne,sw,se");
  put_png("one.png", 2, 8, 1);
  put_png("photos/a.PNG", 0, 50, 3);
  put_png("photos/deeper/b\n\xff.png", 3, 4, 1);
  put("photos/notes.txt", "not an image");
  put("photos/._a.png", "what macOS leaves");

  std::istringstream lines(succeed("predict model one.png photos --json --batch-size 2"));
  std::vector<std::string> found;
  for (std::string line; std::getline(lines, line);) {
    const Json row = Json::parse(line);
    EXPECT_THAT(row.at("score").get<double>(), AllOf(testing::Gt(0.5), testing::Le(1)));
    found.push_back(Json{row.at("input"), row.at("label"), row.at("index")}.dump());
  }
  EXPECT_THAT(found, testing::ElementsAre(R"(["one.png","sw",2])", R"(["photos/a.PNG","nw",0])",
                                          "[\"photos/deeper/b\\n\uFFFD.png\",\"se\",3]"));
}

TEST_F(Commands, PredictNamesWhatItCannotReadAndGoesOn) {
  train_model();
  put_png("good.png", 1, 8, 1);
  put("cut.png", contents_of(folder / "good.png").substr(0, 60));
  EXPECT_THAT(run("predict model cut.png"), refused("cut.png"));
  EXPECT_THAT(run("predict model absent.jpg"), refused("absent.jpg"));
  EXPECT_THAT(run("predict model data"), refused("holds no PNG or JPEG"));
  const Outcome mixed = run("predict model cut.png good.png");
  EXPECT_EQ(mixed.status, 2);
  EXPECT_THAT(mixed.out, testing::StartsWith("good.png\t1\t"));
}

TEST_F(Commands, BenchCountsTheWorkOfTheDefinedStep) {
  // Forward, and twice that backward, but for the gradient of the input.
  const double forward = 2.0 * 64 * (784 * 256 + 256 * 128 + 128 * 10);
  const Json train = json("bench mlp --steps 3");
  EXPECT_NEAR(train.at("flops"), 3 * forward - 2.0 * 64 * 784 * 256, forward / 10);
  EXPECT_NEAR(json("bench mlp --steps 3 --mode infer").at("flops"), forward, forward / 10);
  EXPECT_EQ(train.at("steps"), 3);
  for (const char* key : {"step_ms", "first_step_ms", "planned_bytes", "peak_bytes"}) {
    EXPECT_GT(train.at(key), 0) << key;
  }
  EXPECT_THAT(succeed("bench cnn --steps 1 --batch-size 2 --image-size 9"), HasSubstr("GFLOP/s"));
  EXPECT_THAT(run("bench mlp --image-size 60000"), refused("of memory", 1));
}

TEST_F(Commands, DevicesGivesCachedRatesUntilItRecalibrates) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "a calibration takes minutes under ASan, and the plan suite makes one there";
#endif
  const std::string command = "devices --device cpu --threads 1";
  const Json measured = json(command + " --recalibrate").at("devices").at(0);
  EXPECT_EQ(measured.at("device"), "cpu");
  EXPECT_GT(measured.at("product_flops_per_second").at("fp32"), 0);
  EXPECT_EQ(json(command).at("devices").at(0), measured);
  EXPECT_THAT(succeed(command), HasSubstr("FLOP/s in fp32"));
}

TEST_F(Commands, BenchMatmulTimesWhatFitsAndRefusesTheRest) {
  const std::string command = "bench matmul --device cpu --threads 1 --operations batched --sizes ";
  const Json result = json(command + "9000000,17 --precision bf16 --chart chart.svg");
  const Json& small = result.at("cases").at(0);
  EXPECT_EQ(small.at("flops"), 8 * 2 * 17 * 17 * 17);
  EXPECT_EQ(small.at("auto"), "cpu");
  EXPECT_EQ(small.at("timings").at(0).at("precision"), "bf16");
  for (const char* key : {"first_ms", "warm_ms", "warm_with_transfer_ms", "predicted_ms"}) {
    EXPECT_GT(small.at("timings").at(0).at(key), 0) << key;
  }
  const Json& large = result.at("cases").at(1).at("timings").at(0);
  EXPECT_EQ(large.at("status"), "refused");
  EXPECT_EQ(large.at("needed_bytes"), 3 * 8 * 2 * 81'000'000'000'000);
  EXPECT_THAT(contents_of(folder / "chart.svg"), testing::StartsWith("<svg "));
  EXPECT_THAT(succeed(command + "3"), HasSubstr("GFLOP/s"));

  EXPECT_THAT(run(command + "9000000 --chart none.svg"), refused("7776000000000000 bytes"));
  EXPECT_FALSE(path_exists(folder / "none.svg"));
  EXPECT_THAT(run(command + "9223372036854775807"), refused("8.2e+39 bytes"));
  EXPECT_THAT(run(command + "10,0"), refused("at least 1"));
  EXPECT_THAT(run(command + "10 --chart absent/chart.svg"), refused("absent/chart.svg"));
  EXPECT_THAT(run(command + "10 --chart data"), refused("is a folder"));
}

TEST_F(Commands, ABrokenDeviceCostsNoOtherResult) {
  const auto is_pocl = [](const DeviceInfo& info) {
    return info.description.starts_with("pthread");
  };
  if (std::ranges::none_of(list_devices(), is_pocl)) GTEST_SKIP() << "there is no PoCL to break";
  setenv("POCL_EXTRA_BUILD_FLAGS", "-Dfloat=oops", 1);
  const std::string command = "bench matmul --operations elementwise --sizes 4";
  const Json timings = json(command).at("cases").at(0).at("timings");
  EXPECT_EQ(timings.front().at("status"), "measured");
  EXPECT_EQ(timings.back().at("status"), "failed");
  EXPECT_EQ(run(command + " --device " + timings.back().at("device").get<std::string>()).status, 1);
  const Json broken = json("devices --recalibrate").at("devices").back();
  EXPECT_THAT(broken.at("problem").get<std::string>(), HasSubstr("refused a kernel"));
  EXPECT_TRUE(broken.at("flops_per_second").is_null());
  unsetenv("POCL_EXTRA_BUILD_FLAGS");
}

TEST_F(Commands, ARunSaysWhereAndHowItRan) {
  const Outcome outcome =
      run("train mlp --data data --steps 2 --precision fp16 --deterministic --json");
  EXPECT_THAT(outcome.err,
              AllOf(testing::ContainsRegex("device  cpu, .*, fp16, deterministic \\(.+\\)"),
                    HasSubstr("waited for data"), HasSubstr("overflowed fp16")));
  const Json result = Json::parse(outcome.out);
  EXPECT_EQ(result.at("precision"), "fp16");
  EXPECT_EQ(result.at("fallbacks"), Json::array());
  EXPECT_GT(result.at("loss_scale"), 0);
  EXPECT_LE(result.at("skipped_steps"), 2);
  EXPECT_LE(result.at("data_wait_share"), 1);
}

TEST_F(Commands, HelpVersionAndPassesArePrinted) {
  for (const std::string command : {"", "train", "eval", "predict", "bench", "devices"}) {
    EXPECT_THAT(succeed(command + " --help"), HasSubstr("Examples:\n  impel " + command));
  }
  EXPECT_THAT(succeed("--version"), testing::MatchesRegex("impel [0-9.]+\n"));
  EXPECT_THAT(run("bench mlp --steps 1 --print-passes").err, HasSubstr("=== simplify ==="));
}

TEST_F(Commands, ProgressIsABarOnATerminalAndPlainLinesElsewhere) {
  const std::string command = "train mlp --data data --epochs 2";
  EXPECT_THAT(run(command, {.terminal = true}).err,
              testing::ContainsRegex("epoch 1/2 \\[#*-+\\] .* samples/s .* left"));
  EXPECT_THAT(run(command).err, AllOf(testing::ContainsRegex("\nepoch 2/2 .* samples/s .* left\n"),
                                      Not(HasSubstr("\r")), Not(HasSubstr("\x1b"))));
}

TEST_F(Commands, WrongArgumentsGiveOneLineAndStatus2) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "give a command"},
      {"trian", "unknown command 'trian'"},
      {"--json devices", "'--json' stands before the command"},
      {"train", "MODEL is required"},
      {"train mlp", "--data is required"},
      {"train mlp --dta data", "unknown option '--dta'"},
      {"train mlp cnn --data data", "unknown argument 'cnn'"},
      {"train --data data -- mlp cnn", "'cnn'"},
      {"train resnet --data data", "no model 'resnet'"},
      {"eval cnn --data data", "no trained weights"},
      {"eval data --data data", "no complete model"},
      {"predict cnn a.png", "no trained weights"},
      {"bench mlp --mode fly", "no mode 'fly'"},
      {"bench mlp --mode decode", "have no tokens"},
      {"bench cnn --image-size 2", "at least 4x4"},
      {"bench mlp --sizes 10", "--sizes is only for"},
      {"bench matmul --steps 3", "--steps is only for a model"},
      {"bench matmul --shard weights", "--shard is only for a model"},
      {"bench matmul --sizes 1e3", "not a whole number"},
      {"bench matmul --operations outer", "'outer' is not"},
      {"bench matmul --device cuda:99", "cuda:99"},
      {"devices --device cuda:99", "cuda:99"},
      {"bench mlp --steps 0", "at least 1"},
  };
  for (const auto& [arguments, cause] : cases) EXPECT_THAT(run(arguments), refused(cause));

  const std::pair<std::string, const char*> flags[] = {
      {"--epochs", "--epochs"},
      {"--epochs 0", "at least 1"},
      {"--epochs 1.5", "not a whole number"},
      {"--steps 99999999999999999999", "out of range"},
      {"--batch-size -4", "at least 1"},
      {"--seed -1", "from 0 up"},
      {"--lr 0,01", "not a number"},
      {"--lr nan", "positive number"},
      {"--weight-decay -1", "weight decay"},
      {"--warmup 1000", "warm-up"},
      {"--optimizer lion", "no optimizer 'lion'"},
      {"--schedule step", "no schedule 'step'"},
      {"--keep all", "neither best nor last"},
      {"--classes 3", "label"},
      {"--labels a,b,a,c", "given twice"},
      {"--labels a,b,c,\xff", "the labels"},
      {"--threads -1", "number of threads"},
      {"--device cuda:99", "cuda:99"},
      {"--precision tf32", "tf32 is not available on cpu"},
      {"--resume", "needs --out"},
      {std::string("--out ") + kImages, kImages},
  };
  for (const auto& [flag, cause] : flags) {
    EXPECT_THAT(run("train mlp --data data " + flag), refused(cause)) << flag;
  }
  EXPECT_TRUE(!path_exists(folder / "runs") || list_folder(folder / "runs").empty());
}

TEST_F(Commands, BadDataGivesOneLineAndStatus2) {
  const std::pair<const char*, std::function<void()>> cases[] = {
      {"data", [&] { remove("data"); }},
      {"labels", [&] { remove(kLabels); }},
      {"ubyte: is empty", [&] { cut(kImages, 0); }},
      {"ubyte: is truncated", [&] { cut(kImages, 1000); }},
      {"gz: is truncated",
       [&] {
         compress(kImages);
         cut(kImages + std::string(".gz"), 1000);
       }},
      {"not an IDX file", [&] { put(kImages, "<html>Not found</html>"); }},
      {"holds 40 labels", [&] { put(kLabels, contents_of(folder / kTestLabels)); }},
      {"[1, 9, 9]", [&] { put_set("data/t10k", 40, 2, 9); }},
      {"sample 5: the label 200", [&] { set_byte(kLabels, kFirstLabel + 5, '\xc8'); }},
      {"sample 5: the label 6", [&] { set_byte(kLabels, kFirstLabel + 5, 6); }},
      {"t10k-labels-idx1-ubyte, sample 3", [&] { set_byte(kTestLabels, kFirstLabel + 3, 4); }},
      {"nothing to learn", [&] { put(kLabels, idx_file({160}, std::string(160, 1))); }},
  };
  for (const auto& [cause, damage] : cases) {
    remove("data");
    put_set("data/train", 160, 1);
    put_set("data/t10k", 40, 2);
    damage();
    EXPECT_THAT(run("train cnn --data data --out model"), refused(cause));
    EXPECT_FALSE(path_exists(folder / "model"));
  }
}

TEST_F(Commands, ClassesMayBeMissingFromTheData) {
  std::string labels;
  for (int i = 0; i < 160; ++i) labels += static_cast<char>(1 + 2 * (i % kClasses));
  put(kLabels, idx_file({160}, labels));
  EXPECT_THAT(run("train mlp --data data --steps 1").err, HasSubstr("in 8 classes"));
  set_byte(kLabels, kFirstLabel, 99);
  EXPECT_THAT(run("train mlp --data data --steps 1 --classes 100").err,
              HasSubstr("in 100 classes"));
}

TEST_F(Commands, EvalRefusesDataThatTheModelDoesNotFit) {
  train_model();
  put_set("larger/t10k", 8, 1, 9);
  EXPECT_THAT(run("eval model --data larger"), refused("but the model takes u8[1, 8, 8]"));
  set_byte(kTestLabels, kFirstLabel + 7, kClasses);
  EXPECT_THAT(run("eval model --data data"), refused("sample 7"));
}

TEST_F(Commands, ADamagedModelGivesOneLineAndStatus2) {
  train_model();
  const auto edit = [&](const char* name, const char* pointer, const Json& value) {
    Json contents = Json::parse(contents_of(folder / name));
    contents[Json::json_pointer(pointer)] = value;
    put(name, contents.dump());
  };
  std::string with_nan = contents_of(folder / "model/model.safetensors");
  with_nan.replace(with_nan.size() - 4, 4, 4, '\xff');
  const std::pair<const char*, std::function<void()>> cases[] = {
      {"not finite", [&] { put("copy/model.safetensors", with_nan); }},
      {"model.safetensors", [&] { cut("copy/model.safetensors", 5000); }},
      {"model.safetensors is missing", [&] { remove("copy/model.safetensors"); }},
      {"config.json", [&] { cut("copy/config.json", 20); }},
      {"no architecture \"bert\"", [&] { edit("copy/config.json", "/model_type", "bert"); }},
      {"does not match config.json", [&] { edit("copy/config.json", "/model_type", "cnn"); }},
      {"config.json", [&] { edit("copy/config.json", "/input_shape/1", 1LL << 60); }},
      {"\"input_shape\": null", [&] { edit("copy/config.json", "/input_shape/1", nullptr); }},
      {"has 4 labels", [&] { edit("copy/config.json", "/num_labels", 5); }},
      {"must be positive", [&] { edit("copy/impel.json", "/preprocessing/std/0", 0); }},
      {"has 2 values", [&] { edit("copy/impel.json", "/preprocessing/mean/1", 0); }},
  };
  for (const auto& [cause, damage] : cases) {
    remove("copy");
    std::filesystem::copy(folder / "model", folder / "copy");
    damage();
    EXPECT_THAT(run("eval copy --data data"), refused(cause));
  }
}

}  // namespace
}  // namespace impel::test
