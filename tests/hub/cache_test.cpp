// Finding and using the cache.
#include "hub/fixture.h"

namespace impel::test {
namespace {

TEST_F(Hub, MendsLinksWhoseBlobsAreGone) {
  fs::remove(fs::canonical(download().folder / kWeights));
  expect_model();
}

TEST_F(Hub, UsesOnlyTheCacheOffline) {
  set("HF_HUB_OFFLINE", "yes");
  EXPECT_THAT(failure(), fails(2, "is not in the cache"));
  // As huggingface_hub leaves it where there are no links: plain files, and no marks of absence.
  repository = folder / "unused";
  const Path theirs = "hf/hub/models--acme--tiny";
  put(theirs / "refs/main", commit);
  put(theirs / "snapshots" / commit / "config.json", "{}");
  EXPECT_THAT(failure(), fails(2, "the cached copy has no model.safetensors"));
  for (const auto& [name, bytes] : model) put(theirs / "snapshots" / commit / name, bytes);
  expect_model();
  EXPECT_THAT(mock.take_calls(), IsEmpty());
}

TEST_F(Hub, FallsBackOnTheCacheWhenTheHubFails) {
  download();
  mock.publish({{"config.json", "{}"}, {kWeights, noise(2).substr(1)}});
  const Path newer = repository / "blobs" / (sha256_of(noise(2).substr(1)) + ".incomplete");
  spoil_weights(99, [](Answer& answer) { answer = {500}; });
  expect_model();
  EXPECT_EQ(contents_of(repository / "refs/main"), commit);
  fs::remove(newer);

  waited = {};
  notices.clear();
  for (const int status : {503, 401}) {
    mock.tamper([=](const Call&, Answer& answer) { answer = {status}; });
    expect_model();
  }
  mock.stop();
  expect_model();
  EXPECT_THAT(notices, AllOf(testing::SizeIs(3), Each(EndsWith("using the cached copy"))));
  EXPECT_THAT(failure("acme/other"), fails(1, "cannot fetch config.json"));
  EXPECT_EQ(waited, 0s);
}

TEST_F(Hub, FindsTheCacheAsHuggingfaceHubDoes) {
  unsetenv("HF_HOME");
  const std::tuple<const char*, std::string, Path> steps[] = {
      {"HF_HOME", "", "home/.cache/huggingface/hub"},
      {"XDG_CACHE_HOME", folder / "xdg", "xdg/huggingface/hub"},
      {"HF_HOME", "~/hf", "home/hf/hub"},
      {"HUGGINGFACE_HUB_CACHE", folder / "old", "old"},
      {"HF_HUB_CACHE", folder / "new", "new"},
  };
  for (const auto& [name, value, cache] : steps) {
    set(name, value);
    EXPECT_EQ(hub::read_settings().cache, folder / cache) << name;
  }
  set("HF_ENDPOINT", "127.0.0.1");
  EXPECT_THAT(failure(), fails(2, "HF_ENDPOINT must be a URL"));
  set("HF_HUB_ETAG_TIMEOUT", "soon");
  EXPECT_THAT(failure(), fails(2, "HF_HUB_ETAG_TIMEOUT is 'soon'"));
}

TEST_F(Hub, TellsAPathFromAnId) {
  put("runs/fashion/config.json", "{}");
  put("net.onnx", "");
  const Path before = fs::current_path();
  fs::current_path(folder);
  const auto refusal = [](const char* name) {
    return failure_of([&] { return locate_model(name); });
  };
  EXPECT_EQ(locate_model("runs/fashion"), "runs/fashion");
  EXPECT_EQ(locate_model("net.onnx"), "net.onnx");
  EXPECT_THAT(refusal("./runs/fasion"), fails(2, "or folder; did you mean ./runs/fashion?"));
  EXPECT_THAT(refusal("run/fashoin/"), fails(2, "did you mean runs/fashion/?"));
  EXPECT_THAT(refusal("nett.onnx"), fails(2, "did you mean net.onnx?"));
  EXPECT_THAT(refusal("runs/far/away"), EndsWith("there is no such file or folder"));
  EXPECT_THAT(refusal((mock.url() + "/acme/tiny").c_str()), fails(2, "is a URL"));
  EXPECT_THAT(refusal(""), fails(2, "is empty"));
  EXPECT_THAT(mock.take_calls(), IsEmpty());

  EXPECT_THAT(refusal("runs/fasion"),
              AllOf(fails(2, "the hub has no such model"), EndsWith("did you mean runs/fashion?")));
  EXPECT_EQ(locate_model("acme/tiny"), repository / "snapshots" / commit);
  put("acme/tiny/config.json", "{}");
  EXPECT_EQ(locate_model("acme/tiny"), "acme/tiny");
  fs::current_path(before);
}

}  // namespace
}  // namespace impel::test
