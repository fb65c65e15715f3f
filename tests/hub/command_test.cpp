// `impel download`.
#include <csignal>

#include "hub/fixture.h"

namespace impel::test {
namespace {

TEST_F(Hub, TheCommandPrintsTheFolderOrJson) {
  const Outcome plain = run("download acme/tiny --only tokenizer");
  EXPECT_EQ(plain.out, (repository / "snapshots" / commit).string() + "\n");
  EXPECT_EQ(plain.err, "fetched config.json, 2 B\nfetched tokenizer.json, 3 B\n");

  mock.publish({{"adapter_config.json", R"({"base_model_name_or_path": "acme/tiny"})"},
                {"adapter_model.safetensors", "lora"}},
               "lora");
  const Outcome outcome = run("download acme/tiny --revision lora --json", {.terminal = true});
  EXPECT_THAT(outcome.err, HasSubstr("model.safetensors [---"));
  const auto json = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(json["files"], Names({"adapter_config.json", "adapter_model.safetensors"}));
  EXPECT_EQ(json["base"]["commit"], commit);
  EXPECT_EQ(json["base"]["downloaded_bytes"], weights.size());

  EXPECT_THAT(run("download acme/none"), refused("no such model"));
  EXPECT_THAT(run("download acme/tiny --only weights"), refused("not config or tokenizer"));
  EXPECT_THAT(run("download acme/tiny@a --revision b"), refused("names its revision already"));
}

TEST_F(Hub, TheCommandGoesOnAfterAFullDiskCtrlCAndAKill) {
  const Outcome full = run("download acme/tiny", {.file_size_limit = 40'000});
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, HasSubstr("cannot write"));

  spoil_weights(99, [](Answer& answer) {
    answer.cut_after = 500;
    answer.stalls = true;
  });
  for (const auto& [signal, status] : {std::pair{SIGINT, 130}, {SIGKILL, -SIGKILL}}) {
    Process process(folder, "download acme/tiny");
    ASSERT_TRUE(process.wait_for("resuming model.safetensors"));
    process.send(signal);
    EXPECT_EQ(process.finish().status, status);
  }
  mock.tamper({});
  EXPECT_LE(download().downloaded_bytes, weights.size() - 40'000);
  expect_model();
}

TEST_F(Hub, CtrlCWhileTrainFetchesItsModelIsNoFailure) {
  mock.publish({{"config.json", R"({"model_type": "resnet"})"}, {kWeights, weights}});
  ASSERT_EQ(run("download acme/tiny", {.file_size_limit = 40'000}).status, 1);
  spoil_weights(99, [](Answer& answer) {
    answer.cut_after = 500;
    answer.stalls = true;
  });
  Process process(folder, "train acme/tiny --data photos");
  ASSERT_TRUE(process.wait_for("resuming model.safetensors"));
  process.send(SIGINT);
  EXPECT_EQ(process.finish().status, 130);
}

}  // namespace
}  // namespace impel::test
