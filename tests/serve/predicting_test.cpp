// Each kind of trained model must answer as `impel predict` does.
#include <fmt/core.h>

#include "base/base64.h"
#include "pictures/files.h"
#include "serve/client.h"

namespace impel::test {
namespace {

class Predicting : public Serving {
 protected:
  [[nodiscard]] Json predicted(const std::string& arguments) const {
    const std::string out = succeed("predict model --json " + arguments);
    return Json::parse(out.substr(0, out.find('\n')));
  }

  [[nodiscard]] Json infer(const char* input, const Json& strings) const {
    const Json array{
        {"name", input}, {"datatype", "BYTES"}, {"shape", {strings.size()}}, {"data", strings}};
    return post_json("/v2/models/model/infer", {{"inputs", {array}}}).json()["outputs"];
  }
};

TEST(Base64, GoesBothWays) {
  for (const auto& [bytes, text] : {std::pair{"", ""},
                                    {"f", "Zg=="},
                                    {"fo", "Zm8="},
                                    {"\xfb\xff\xbf"
                                     "a",
                                     "+/+/YQ=="}}) {
    EXPECT_EQ(to_base64(bytes), text);
    EXPECT_EQ(from_base64(text), bytes);
  }
}

TEST_F(Predicting, Pictures) {
  succeed("train mlp --data data --steps 20 --out model --no-report");
  const std::string pixels = picture(2, 8, 77);
  const std::string file = encode_png({{8, 8, 1, {pixels.begin(), pixels.end()}}});
  put("a.png", file);
  const Json want = predicted("a.png");
  serve("model");
  const Json got = post("/predict", file).json()["predictions"][0];
  EXPECT_EQ(got["label"], want["label"]);
  EXPECT_NEAR(got["score"], want["score"], 1e-5);
  const Json outputs = infer("image", Json::array({to_base64(file), to_base64(file)}));
  EXPECT_EQ(outputs[0]["data"], Json::array({want["label"], want["label"]}));
  EXPECT_NEAR(outputs[2]["data"][kClasses + want["index"].get<int>()], want["score"], 1e-5);
  const Json raw{{"name", "input"},
                 {"datatype", "UINT8"},
                 {"shape", {1, 1, 8, 8}},
                 {"data", std::vector<uint8_t>(pixels.begin(), pixels.end())}};
  EXPECT_NEAR(
      post_json("/v2/models/model/infer", {{"inputs", {raw}}}).json()["outputs"][1]["data"][0],
      want["score"], 1e-5);
  EXPECT_THAT(post("/predict", file.substr(0, 50)), answered(400, "the body"));
  EXPECT_THAT(post("/predict", file, "Content-Type: multipart/form-data; boundary=x\r\n"),
              answered(415, "--data-binary"));
}

TEST_F(Predicting, Masks) {
  for (int i = 0; i < 2; ++i) {
    put_png(folder / fmt::format("scans/images/{}.png", i),
            {recoloured(blocks(30, 20, i), {{40}, {200}})});
    put_png(folder / fmt::format("scans/masks/{}.png", i), {blocks(30, 20, i)});
  }
  succeed("train unet --data scans --steps 1 --batch-size 2 --out model --no-report");
  const Json want = predicted("scans/images/0.png --out masks");
  serve("model");
  const std::string file = contents_of(folder / "scans/images/0.png");
  EXPECT_EQ(from_base64(post("/predict", file).json()["predictions"][0]["mask"].get<std::string>()),
            contents_of(folder / want["mask"].get<std::string>()));
  EXPECT_EQ(infer("image", Json::array({to_base64(file)}))[0]["shape"], Json({1, 30, 20}));
}

TEST_F(Predicting, Tables) {
  std::string text = "area,region,price\n";
  for (int i = 0; i < 80; ++i)
    text += fmt::format("{},{},{}\n", i * 7 % 50, i % 2 == 0 ? "coast" : "inland",
                        1000 + i * 7 % 50 * 10.5);
  put("homes.csv", text);
  put("new.csv", "area,region\n20,coast\n");
  succeed("train mlp --data homes.csv --target price --steps 10 --out model --no-report");
  const double want = predicted("new.csv")["value"];
  serve("model");
  for (const char* body :
       {"Region;AREA\r\ncoast;20\r\n", "{\n\"area\": 20,\n\"region\": \"coast\"}",
        R"([{"area": "20", "region": "coast"}])"}) {
    EXPECT_NEAR(post("/predict", body).json()["predictions"][0]["value"], want, 1e-2) << body;
  }
  const Json columns = Json::parse(R"({"inputs": [
      {"name": "region", "datatype": "BYTES", "shape": [2], "data": ["inland", "coast"]},
      {"name": "area", "datatype": "FP64", "shape": [2], "data": [3.5, 20]}]})");
  EXPECT_NEAR(post_json("/v2/models/model/infer", columns).json()["outputs"][0]["data"][1], want,
              1e-2);
  EXPECT_THAT(post("/predict", "area,region\nlarge,coast\n"), answered(400, "line 2"));
  std::string sparse = "area,region" + std::string(20'000, ',') + "last\n";
  for (int i = 0; i < 1000; ++i) sparse += "1,coast\n";
  EXPECT_THAT(post("/predict", sparse), answered(400, "leave nearly all of them out"));
}

TEST_F(Predicting, TextsAndTheirEmbeddings) {
  std::string text = "remark,verdict\n";
  for (int i = 0; i < 20; ++i)
    text += i % 2 == 0 ? "so very good,good\n" : "and then it was bad,bad\n";
  put("a.csv", text);
  succeed(
      "train bert-base --data a.csv --out model --steps 2 --layers 1 --width 32 --heads 2 "
      "--vocabulary 300 --no-report");
  const std::string longer = "and-then-it-was-so-very-good";
  serve("model");
  const double want = predicted("good")["score"];
  EXPECT_NEAR(post("/predict", "good").json()["predictions"][0]["score"], want, 1e-5);
  EXPECT_NEAR(infer("text", {longer.substr(0, 14), "good"})[1]["data"][1], want, 1e-5);
  EXPECT_THAT(post("/predict", "\xff"), answered(400, "UTF-8"));
  EXPECT_THAT(post_json("/v1/embeddings", {{"input", "good"}}), answered(400, "--embed"));

  serve("model --embed");
  const std::vector<float> vector = predicted("good --embed")["embedding"];
  const Json listed = post_json("/v1/embeddings", {{"input", {longer, "good"}}}).json()["data"][1];
  EXPECT_EQ(listed["index"], 1);
  EXPECT_THAT(listed["embedding"].get<std::vector<float>>(),
              testing::Pointwise(testing::FloatNear(1e-5), vector));
  const Json coded =
      post_json("/v1/embeddings", {{"input", "good"}, {"encoding_format", "base64"}}).json();
  EXPECT_EQ(from_base64(coded["data"][0]["embedding"].get<std::string>()).size(),
            32 * sizeof(float));
}

}  // namespace
}  // namespace impel::test
