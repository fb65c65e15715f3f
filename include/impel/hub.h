// Models from the Hugging Face hub, kept in huggingface_hub's own cache. Link `impel::hub`.
//
// The cache, the endpoint, the token and offline mode come from that library's variables, such as
// HF_HOME, HF_TOKEN and HF_HUB_OFFLINE. Threads and processes may download at once.
#pragma once
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "impel/error.h"
#include "impel/notify.h"

namespace impel {

/// Each includes those before it.
enum class ModelFiles : uint8_t {
  Config,     ///< config.json, or a PEFT adapter's adapter_config.json.
  Tokenizer,  ///< The tokenizer's files and the chat template. The config may then be missing.
  /// Whichever settings and tokenizer the model has. A model that is loaded so has random weights,
  /// which take no memory until they are used: it is for planning.
  AllButWeights,
  All,  ///< Safetensors weights too.
};

struct DownloadProgress {
  std::string_view file;
  int64_t bytes = 0;  ///< Starts above 0 when resuming, and goes back if the file must start over.
  int64_t total_bytes = 0;
};

struct HubOptions {
  ModelFiles files = ModelFiles::All;

  // These are called on the calling thread.
  /// As a file starts, and as each piece arrives. Never for a file that is cached.
  std::function<void(const DownloadProgress&)> on_progress;
  /// One line on a retry, a wait for another download, or a cached copy used in the hub's stead.
  Notify on_notice;
  /// Asked many times a second. Once it returns true, `Cancelled` is thrown. What had arrived
  /// is kept, and the next download goes on from there.
  std::function<bool()> cancelled;
};

/// One commit of a model, in the cache. Other programs share the folder, so never write to it.
struct Snapshot {
  std::filesystem::path folder;
  std::string commit;
  /// Those asked for that the model has. The folder may hold more.
  std::vector<std::string> files;
  int64_t downloaded_bytes = 0;
  /// For a PEFT adapter, the hub id of the model that it adapts, which is a download of its own.
  std::string base_model;
};

/// Fetches what the cache lacks of `id`, and verifies its size and hash. `id` is "owner/name", and
/// may end in "@" and a branch, tag or commit; the default is "main". Offline, or if the hub cannot
/// be reached, this gives the cached copy.
///
/// Throws `Error` if the model is missing or gated, or has its weights only as pickles, and
/// `RunError` if the network or the disk fails.
[[nodiscard]] Snapshot download_model(std::string_view id, const HubOptions& options = {});

/// Where the model that a user named is: `model` itself if that file or folder exists, and else the
/// folder of `download_model`. If it is neither, the error suggests a path that is spelt much
/// alike.
[[nodiscard]] std::filesystem::path locate_model(std::string_view model,
                                                 const HubOptions& options = {});

}  // namespace impel
