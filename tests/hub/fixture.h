// A mock hub with one model on it, and a cache of its own.
#pragma once
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/shared_files.h"
#include "cli/program.h"
#include "formats/hub/download.h"
#include "hub/mock_hub.h"
#include "impel/hub.h"

namespace impel::test {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::EndsWith;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;
using testing::UnorderedElementsAreArray;

using Names = std::vector<std::string>;

inline const std::string kWeights = "model.safetensors";
inline const std::string kIndex = "model.safetensors.index.json";

inline std::string noise(uint64_t seed) {
  std::string bytes(100'000, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(random_bits(seed, i));
  return bytes;
}

inline std::string index_of(const Names& shards) {
  nlohmann::json index{{"weight_map", nlohmann::json::object()}};
  for (size_t i = 0; i < shards.size(); ++i) index["weight_map"][std::to_string(i)] = shards[i];
  return index.dump();
}

inline bool gets_weights(const Call& call) { return call.at_store && !call.head; }

// The message of what `action` throws, after the program's exit status for it.
std::string failure_of(const auto& action) {
  try {
    static_cast<void>(action());
  } catch (const RunError& error) {
    return std::string("1 ") + error.what();
  } catch (const Error& error) {
    return std::string("2 ") + error.what();
  }
  return "no failure";
}

inline testing::Matcher<std::string> fails(int status, const std::string& cause) {
  return AllOf(StartsWith(std::to_string(status)), HasSubstr(cause), Not(HasSubstr("\n")));
}

class Hub : public Scratch {
 protected:
  void SetUp() override {
    Scratch::SetUp();
    Names inherited{"TRANSFORMERS_OFFLINE", "XDG_CACHE_HOME"};
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string text = *entry;
      if (text.starts_with("HF_") || text.starts_with("HUGGING")) {
        inherited.push_back(text.substr(0, text.find('=')));
      }
    }
    for (const std::string& name : inherited) unsetenv(name.c_str());
    set("no_proxy", "*");
    set("HOME", folder / "home");
    set("HF_HOME", folder / "hf");
    set("HF_ENDPOINT", mock.url() + "/");
    set("HF_HUB_ETAG_TIMEOUT", "600");
    set("HF_HUB_DOWNLOAD_TIMEOUT", "600");
    repository = folder / "hf/hub/models--acme--tiny";
    partial = repository / "blobs" / (sha256_of(weights) + ".incomplete");
    commit = mock.publish(model);
    options.on_notice = [this](std::string_view line) { notices.emplace_back(line); };
  }

  void TearDown() override {
    expect_sound_cache();
    Scratch::TearDown();
  }

  static void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

  /// Waits are added up, and not slept.
  Snapshot download(const std::string& id = "acme/tiny") {
    hub::Settings settings = hub::read_settings();
    settings.sleep = [this](std::chrono::milliseconds time) { waited += time; };
    return hub::download(id, options, settings);
  }

  std::string failure(const std::string& id = "acme/tiny") {
    return failure_of([&] { return download(id); });
  }

  void expect_model() { EXPECT_TRUE(files_in(download().folder) == model); }

  /// Each blob has the hash that names it, and each file of a snapshot is a link to a blob.
  void expect_sound_cache() const {
    if (!is_folder(repository / "blobs")) return;
    for (const auto& [name, bytes] : files_in(repository / "blobs")) {
      if (name == partial.filename()) continue;
      EXPECT_THAT(name, testing::AnyOf(sha256_of(bytes), git_hash_of(bytes)));
    }
    if (!is_folder(repository / "snapshots")) return;
    for (const auto& entry : fs::recursive_directory_iterator(repository / "snapshots")) {
      if (entry.is_directory()) continue;
      EXPECT_EQ(fs::canonical(entry).parent_path(), fs::canonical(repository / "blobs"));
    }
  }

  void start_afresh() {
    expect_sound_cache();
    fs::remove_all(folder / "hf");
    mock.tamper({});
    mock.take_calls();
    notices.clear();
    waited = {};
  }

  /// Alters the next `times` answers that carry the weights.
  void spoil_weights(int times, const std::function<void(Answer&)>& change) {
    mock.tamper([=](const Call& call, Answer& answer) mutable {
      if (gets_weights(call) && times-- > 0) change(answer);
    });
  }

  /// The Range of each request for the weights.
  Names ranges() {
    Names result;
    for (const Call& call : mock.take_calls()) {
      if (gets_weights(call)) result.push_back(call.range);
    }
    return result;
  }

  Outcome run(const std::string& arguments, const Launch& launch = {}) const {
    return Process(folder, arguments, launch).finish();
  }

  const std::string weights = noise(1);
  const Files model{{"config.json", "{}"}, {"tokenizer.json", "{ }"}, {kWeights, weights}};
  MockHub mock;
  std::string commit;
  Path repository;
  Path partial;
  HubOptions options;
  Names notices;
  std::chrono::milliseconds waited{};
};

}  // namespace impel::test
