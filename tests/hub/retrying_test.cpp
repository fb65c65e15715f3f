// Downloads that are cut, spoilt, delayed, shared or stopped.
#include <future>

#include "hub/fixture.h"

namespace impel::test {
namespace {

TEST_F(Hub, ResumesACutConnectionForAsLongAsItGetsFurther) {
  spoil_weights(9, [](Answer& answer) { answer.cut_after = 10'000; });
  EXPECT_EQ(download().downloaded_bytes, weights.size() + 5);
  const Names asked = ranges();
  ASSERT_EQ(asked.size(), 10);
  EXPECT_EQ(asked.back(), "bytes=90000-");
  EXPECT_EQ(waited, 9s);
  expect_model();
}

TEST_F(Hub, GivesUpOnSilenceAndResumes) {
  set("HF_HUB_DOWNLOAD_TIMEOUT", "0.3");
  spoil_weights(1, [](Answer& answer) {
    answer.cut_after = 500;
    answer.stalls = true;
  });
  expect_model();
  EXPECT_THAT(ranges(), Contains("bytes=500-"));
  EXPECT_THAT(notices, Contains(HasSubstr("Timeout")));
}

TEST_F(Hub, StartsOverWhenAPartCannotBeUsed) {
  const std::string half = weights.substr(0, 50'000);
  const std::pair<std::string, std::function<void(Answer&)>> cases[] = {
      {half, [&](Answer& answer) { answer = {200, {}, weights}; }},
      {half, [](Answer& answer) { answer = {416}; }},
      {half, [](Answer& answer) { answer.headers["Content-Range"] = "bytes 7-50006/100000"; }},
      {half, [](Answer& answer) { answer.body += "more"; }},
      {"damaged", [](Answer&) {}},
      {noise(2), [](Answer&) {}},
      {weights + "long", [](Answer&) {}},
  };
  for (const auto& [part, change] : cases) {
    start_afresh();
    put(partial, part);
    spoil_weights(1, change);
    expect_model();
    EXPECT_LE(ranges().size(), 2);
  }
}

TEST_F(Hub, EndsWhenAServerIgnoresRangeAndAlwaysCuts) {
  spoil_weights(99, [&](Answer& answer) { answer = {200, {}, weights, 500}; });
  EXPECT_THAT(failure(), fails(1, "cannot fetch model.safetensors"));
  EXPECT_EQ(ranges().size(), 6);
  EXPECT_TRUE(contents_of(partial) == weights.substr(0, 500));
}

TEST_F(Hub, WaitsAsLongAsItIsAsked) {
  const std::pair<Answer, std::chrono::seconds> cases[] = {
      {{503}, 1s + 2s + 4s},
      {{503, {{"Retry-After", "3"}}}, 3s + 3s + 4s},
      {{429, {{"Retry-After", "20"}}}, 60s},
      {{429, {{"RateLimit", "\"resolvers\";r=0;t=30"}}}, 90s},
  };
  for (const auto& [busy, wait] : cases) {
    for (const bool head : {true, false}) {
      start_afresh();
      mock.tamper([head, refusal = busy, times = 3](const Call& call, Answer& answer) mutable {
        if (call.head == head && times-- > 0) answer = refusal;
      });
      expect_model();
      EXPECT_EQ(waited, wait);
      EXPECT_THAT(notices, AllOf(testing::SizeIs(3), Each(HasSubstr("trying again in"))));
    }
  }
}

TEST_F(Hub, GivesUpInTheEnd) {
  mock.tamper([](const Call&, Answer& answer) { answer = {503}; });
  EXPECT_THAT(failure(), fails(1, "HTTP 503"));
  EXPECT_EQ(std::exchange(waited, {}), 31s);
  mock.tamper([](const Call&, Answer& answer) { answer = {429, {{"Retry-After", "86400"}}}; });
  EXPECT_THAT(failure(), fails(1, "asks for a wait of 86400 s"));
  mock.tamper(
      [](const Call& call, Answer& answer) { answer = {302, {{"Location", call.target}}}; });
  EXPECT_THAT(failure(), fails(1, "redirects more than"));
  const std::string file = "file://" + put("local.json", "{}").string();
  mock.tamper([&](const Call&, Answer& answer) { answer = {302, {{"Location", file}}}; });
  EXPECT_THAT(failure(), fails(1, "not HTTPS"));
  EXPECT_EQ(waited, 0s);
}

TEST_F(Hub, DiscardsAFileWithTheWrongHash) {
  for (const std::string& name : {std::string("config.json"), kWeights}) {
    mock.tamper([&](const Call& call, Answer& answer) {
      if (call.file == name && answer.status == 200) answer.body[1] ^= 1;
    });
    EXPECT_THAT(failure(), fails(1, name + " does not match its hash"));
    EXPECT_FALSE(path_exists(repository / "snapshots" / commit / name));
    EXPECT_FALSE(path_exists(partial));
  }
  spoil_weights(1, [](Answer& answer) { answer.body[1] ^= 1; });
  expect_model();
}

TEST_F(Hub, FetchesAFileOnceForTwoDownloadsAtOnce) {
  // The second starts while the first holds the weights' lock, which it keeps until the second
  // waits.
  std::promise<void> waiting;
  const HubOptions second_options{.on_notice = [&](std::string_view) { waiting.set_value(); }};
  std::future<Snapshot> second;
  options.on_progress = [&](const DownloadProgress& progress) {
    if (progress.file != kWeights || second.valid()) return;
    second =
        std::async(std::launch::async, [&] { return download_model("acme/tiny", second_options); });
    EXPECT_EQ(waiting.get_future().wait_for(60s), std::future_status::ready);
  };
  expect_model();
  const Snapshot snapshot = second.get();
  EXPECT_TRUE(files_in(snapshot.folder) == model);
  EXPECT_EQ(snapshot.downloaded_bytes, 0);
  EXPECT_EQ(ranges().size(), 1);
}

TEST_F(Hub, CanBeCancelledAtEveryWaitAndGoesOnFromThere) {
  int64_t arrived = 0;
  options.on_progress = [&](const DownloadProgress& progress) { arrived = progress.bytes; };
  options.cancelled = [&] { return arrived == 500 || !notices.empty(); };
  spoil_weights(1, [](Answer& answer) {
    answer.cut_after = 500;
    answer.stalls = true;
  });
  EXPECT_THROW(download(), Cancelled);
  EXPECT_EQ(fs::file_size(partial), 500);

  options.cancelled = [&] { return !notices.empty(); };
  spoil_weights(1, [](Answer& answer) { answer = {503}; });
  EXPECT_THROW(download(), Cancelled);
  EXPECT_EQ(waited, 0s);
  notices.clear();
  {
    FileLock lock(folder / "hf/hub/.locks/models--acme--tiny" / (sha256_of(weights) + ".lock"));
    ASSERT_TRUE(lock.try_lock());
    EXPECT_THROW(download(), Cancelled);
  }
  options.cancelled = {};
  EXPECT_EQ(download().downloaded_bytes, weights.size() - 500);
  expect_model();
}

}  // namespace
}  // namespace impel::test
