// What is asked for, and what is told to whom.
#include "hub/fixture.h"

namespace impel::test {
namespace {

TEST_F(Hub, WritesTheLayoutOfHuggingfaceHub) {
  const Snapshot snapshot = download();
  EXPECT_EQ(snapshot.commit, commit);
  EXPECT_EQ(snapshot.folder, repository / "snapshots" / commit);
  EXPECT_EQ(snapshot.downloaded_bytes, weights.size() + 5);
  EXPECT_TRUE(files_in(snapshot.folder) == model);
  // As `git hash-object` gives it.
  EXPECT_EQ(fs::read_symlink(snapshot.folder / "config.json"),
            "../../blobs/9e26dfeeb6e641a33dae4961196235bdb965b21b");
  EXPECT_EQ(fs::read_symlink(snapshot.folder / kWeights), "../../blobs/" + sha256_of(weights));
  EXPECT_EQ(contents_of(repository / "refs/main"), commit);
  EXPECT_TRUE(is_file(repository / ".no_exist" / commit / "generation_config.json"));
  EXPECT_TRUE(
      is_file(folder / "hf/hub/.locks/models--acme--tiny" / (sha256_of(weights) + ".lock")));
  EXPECT_FALSE(path_exists(partial));
}

TEST_F(Hub, AsksOnlyWhereTheBranchIsOnceCachedAndNothingOfACommit) {
  download();
  mock.take_calls();
  EXPECT_EQ(download().downloaded_bytes, 0);
  EXPECT_THAT(mock.take_calls(),
              Each(AllOf(Field(&Call::head, true), Field(&Call::file, "config.json"))));
  EXPECT_EQ(download("acme/tiny@" + commit).files.size(), 3);
  EXPECT_THAT(mock.take_calls(), IsEmpty());
  EXPECT_FALSE(path_exists(repository / "refs" / commit));
}

TEST_F(Hub, FetchesOnlyWhatIsNeeded) {
  const Names tokenizer{"config.json", "tokenizer.json", "tokenizer_config.json",
                        "chat_template.jinja"};
  const Names shards{"a 1%.safetensors", "sub/b.safetensors", "a 1%.safetensors"};
  const struct {
    ModelFiles wanted;
    Names needed;
    Names unneeded;
  } cases[] = {
      {ModelFiles::Config, {"config.json"}, {"tokenizer.json", kWeights}},
      {ModelFiles::Tokenizer, tokenizer, {"vocab.txt", "generation_config.json", kWeights}},
      {ModelFiles::Tokenizer, {"vocab.json", "merges.txt"}, {"pytorch_model.bin"}},
      {ModelFiles::All,
       {"config.json", "generation_config.json", "preprocessor_config.json", kWeights},
       {"pytorch_model.bin", "tf_model.h5", "flax_model.msgpack", kIndex, shards[0]}},
      {ModelFiles::All, {"config.json", kIndex, shards[0], shards[1]}, {"other.safetensors"}},
      {ModelFiles::All,
       {"adapter_config.json", "adapter_model.safetensors"},
       {"adapter_model.bin"}},
  };
  for (const auto& [wanted, needed, unneeded] : cases) {
    start_afresh();
    Files files;
    for (const std::string& name : needed) files[name] = name == kIndex ? index_of(shards) : "{}";
    const Files expected = files;
    for (const std::string& name : unneeded) files[name] = "";
    mock.publish(files);
    options.files = wanted;
    const Snapshot snapshot = download();
    EXPECT_THAT(snapshot.files, UnorderedElementsAreArray(needed));
    EXPECT_EQ(files_in(snapshot.folder), expected);
  }
}

TEST_F(Hub, RefusesAModelThatLacksWhatIsNeeded) {
  const std::pair<Files, std::string> cases[] = {
      {{{"README.md", ""}}, "acme/tiny: has no config.json"},
      {{{"config.json", ""}}, "has no model.safetensors"},
      {{{"config.json", ""}, {"pytorch_model.bin", "p"}}, "call save_pretrained"},
      {{{"config.json", ""}, {"pytorch_model.bin.index.json", "p"}}, "only as a pickle"},
      {{{"adapter_config.json", "{}"}, {"adapter_model.bin", "p"}}, "load it in PEFT"},
      {{{"config.json", ""}, {kIndex, index_of({"a.safetensors"})}}, "has no a.safetensors"},
      {{{"config.json", ""}, {kIndex, index_of({})}}, "names no weights"},
      {{{"config.json", ""}, {kIndex, "{"}}, "acme/tiny: " + kIndex},
  };
  for (const auto& [files, cause] : cases) {
    mock.publish(files);
    EXPECT_THAT(failure(), fails(2, cause));
  }
  options.files = ModelFiles::Tokenizer;
  EXPECT_THAT(failure(), fails(2, "has no tokenizer.json"));
  for (const Call& call : mock.take_calls()) {
    EXPECT_TRUE(call.head || call.file.find(".bin") == std::string::npos) << call.file;
  }
}

TEST_F(Hub, NamesWhatIsMissingOrBarred) {
  EXPECT_THAT(failure("acme/none"), fails(2, "no such model, or it is private"));
  EXPECT_THAT(failure("acme/tiny@v9"), fails(2, "has no branch, tag or commit 'v9'"));
  mock.tamper([](const Call&, Answer& answer) { answer = {401, {{"X-Error-Code", "GatedRepo"}}}; });
  EXPECT_THAT(failure(), fails(2, "is gated: ask for access at " + mock.url() + "/acme/tiny"));
  mock.tamper([](const Call&, Answer& answer) { answer = {200, {}, "<p>Log in to the network"}; });
  EXPECT_THAT(failure(), fails(1, "does not answer as a hub does"));
  EXPECT_EQ(waited, 0s);
  EXPECT_FALSE(path_exists(folder / "hf"));
}

TEST_F(Hub, WorksWithAMirrorThatGivesNoReasons) {
  mock.tamper([](const Call&, Answer& answer) {
    if (answer.status >= 400) answer = {404};
  });
  expect_model();
  EXPECT_FALSE(path_exists(repository / ".no_exist"));
  EXPECT_THAT(failure("acme/none"), fails(2, "the hub has no such model"));
  EXPECT_THAT(failure("acme/tiny@v9"), fails(2, "no such model or revision"));
}

TEST_F(Hub, KeepsRevisionsApartAndSharesTheirBlobs) {
  download();
  Files changed = model;
  changed["config.json"] = "{\n}";
  const std::string proposed = mock.publish(changed, "refs/pr/1");
  const Snapshot snapshot = download("acme/tiny@refs/pr/1");
  EXPECT_TRUE(files_in(snapshot.folder) == changed);
  EXPECT_EQ(snapshot.downloaded_bytes, 3);
  EXPECT_EQ(contents_of(repository / "refs/refs/pr/1"), proposed);
  EXPECT_EQ(download().commit, commit);
}

TEST_F(Hub, StaysOnOneCommitWhileTheBranchMoves) {
  options.on_progress = [&](const DownloadProgress&) {
    mock.publish({{"config.json", "new"}, {kWeights, "new"}});
  };
  expect_model();
}

TEST_F(Hub, SendsTheTokenToTheHubAlone) {
  const auto expect_token = [&](const std::string& sent) {
    fs::remove_all(repository);
    expect_model();
    const std::vector<Call> calls = mock.take_calls();
    EXPECT_THAT(calls, Contains(Field(&Call::at_store, true)));
    for (const Call& call : calls) EXPECT_EQ(call.authorization, call.at_store ? "" : sent);
  };
  expect_token("");
  put("hf/token", "saved\r\n");
  expect_token("Bearer saved");
  set("HF_TOKEN_PATH", put("other", "other\n"));
  expect_token("Bearer other");
  set("HF_TOKEN", "given");
  expect_token("Bearer given");

  // Lookups that are sent to the other port, too.
  mock.tamper([&](const Call& call, Answer& answer) {
    if (answer.status == 307) answer.headers["Location"].insert(0, mock.store_url());
    if (call.at_store) answer.headers["ETag"] = git_hash_of(model.at(call.file));
  });
  expect_token("Bearer given");

  set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  expect_token("");
  set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "");
  set("HF_TOKEN", "secret\nmore");
  EXPECT_THAT(failure(), AllOf(fails(2, "HF_TOKEN: is not a token"), Not(HasSubstr("secret"))));
}

TEST_F(Hub, KeepsEveryNameInsideTheCache) {
  for (const std::string& name :
       Names{"../../../../../out.safetensors", (folder / "out.safetensors").string(),
             "a/../../b.safetensors", "..\\out.safetensors", "a\nb.safetensors", "a.bin", ""}) {
    mock.publish({{"config.json", "{}"}, {kIndex, index_of({name})}, {name, "bytes"}});
    EXPECT_THAT(failure(), fails(2, "is not a safetensors file within the model")) << name;
  }
  mock.publish(model);
  for (const char* header : {"X-Linked-Etag", "X-Repo-Commit", "X-Linked-Size"}) {
    mock.tamper([&](const Call&, Answer& answer) {
      if (answer.headers.contains(header)) answer.headers[header] = "../../../../out";
    });
    EXPECT_THAT(failure(), fails(1, "the invalid")) << header;
  }
  mock.take_calls();
  for (const char* id :
       {"../out", "a/b/c", "a--b", "acme/tiny@../../../../out", "acme/tiny@", ""}) {
    EXPECT_THAT(failure(id), fails(2, "is not a hub id")) << id;
  }
  put(repository / "refs/main", "../../../..");
  set("HF_HUB_OFFLINE", "1");
  EXPECT_THAT(failure(), fails(2, "is not in the cache"));
  EXPECT_THAT(mock.take_calls(), IsEmpty());
  EXPECT_THAT(list_folder(folder), ElementsAre(folder / "hf"));
  EXPECT_THAT(list_folder(folder / "hf"), ElementsAre(folder / "hf/hub"));
}

}  // namespace
}  // namespace impel::test
