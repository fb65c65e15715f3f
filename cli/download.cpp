#include "download.h"

#include <fmt/core.h>

#include <chrono>

#include "commands.h"
#include "json.h"
#include "signals.h"

namespace impel::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* kExamples = R"(Examples:
  impel download distilbert/distilbert-base-uncased
  impel download google-t5/t5-small@main --only tokenizer --json
  HF_HOME=/data/models impel download openai-community/gpt2)";

constexpr auto kBarInterval = 100ms;
constexpr auto kLineInterval = 10s;

class DownloadDisplay {
 public:
  void operator()(const DownloadProgress& progress) {
    if (progress.file != file_ || progress.bytes < bytes_) start(progress);
    bytes_ = progress.bytes;
    if (progress.bytes == progress.total_bytes) {
      print_note(fmt::format("fetched {}, {}", file_, format_bytes(progress.total_bytes)));
      file_.clear();
    } else if (Clock::now() >= next_report_) {
      show(progress);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  void start(const DownloadProgress& progress) {
    if (progress.file != file_ && progress.bytes > 0) {
      print_note(fmt::format("resuming {} at {}", progress.file, format_bytes(progress.bytes)));
    }
    file_ = progress.file;
    first_byte_ = progress.bytes;
    started_ = Clock::now();
    next_report_ = started_ + (on_terminal_ ? 0s : 1s);
  }

  void show(const DownloadProgress& progress) {
    next_report_ = Clock::now() + (on_terminal_ ? kBarInterval : kLineInterval);
    const double share =
        static_cast<double>(progress.bytes) / static_cast<double>(progress.total_bytes);
    const std::chrono::duration<double> spent = Clock::now() - started_;
    std::string pace;
    if (progress.bytes > first_byte_) {
      const double rate = static_cast<double>(progress.bytes - first_byte_) / spent.count();
      const double left = static_cast<double>(progress.total_bytes - progress.bytes) / rate;
      pace = fmt::format("{}/s {:>6} left", format_bytes(static_cast<int64_t>(rate)),
                         format_duration(left));
    }
    // Padded, so that the bar before it keeps its width.
    const std::string figures = fmt::format("{:3}% of {} {:>24}", static_cast<int>(100 * share),
                                            format_bytes(progress.total_bytes), pace);
    if (on_terminal_) {
      show_status(with_bar(printable(file_), share, figures));
    } else {
      print_note(fmt::format("{}  {}", file_, figures));
    }
  }

  bool on_terminal_ = terminal_columns() > 0;
  std::string file_;
  int64_t first_byte_ = 0;
  int64_t bytes_ = 0;
  Clock::time_point started_;
  Clock::time_point next_report_;
};

ModelFiles parse_part(const std::string& word) {
  if (word == "config") return ModelFiles::Config;
  if (word == "tokenizer") return ModelFiles::Tokenizer;
  throw Error(fmt::format("--only: '{}' is not config or tokenizer", word));
}

Json json_of(const std::string& model, const Snapshot& snapshot) {
  return {{"model", model},
          {"commit", snapshot.commit},
          {"folder", snapshot.folder.string()},
          {"files", snapshot.files},
          {"downloaded_bytes", snapshot.downloaded_bytes}};
}

void download(const std::string& model, ModelFiles files, bool json) {
  HubOptions options = hub_options(files);
  options.cancelled = [] { return stop_signal() != 0; };
  const Snapshot snapshot = download_model(model, options);
  Json result = json_of(model, snapshot);
  // An adapter is of no use offline without its base.
  if (!snapshot.base_model.empty() && files == ModelFiles::All) {
    print_note(fmt::format("{} is an adapter, so {} is needed too", model, snapshot.base_model));
    result["base"] = json_of(snapshot.base_model, download_model(snapshot.base_model, options));
  }
  if (json) {
    print_json(result);
  } else {
    print_result(snapshot.folder.string());
  }
}

int run(Arguments& arguments) {
  std::string model;
  std::string revision;
  ModelFiles files = ModelFiles::All;
  bool json = false;
  arguments.text("MODEL", "", model, "A hub id: OWNER/NAME, or OWNER/NAME@REVISION").required();
  arguments.text("--revision", "NAME", revision, "A branch, tag or commit. Default: main");
  arguments.add("--only", "PART", "config or tokenizer. Default: all that is needed to run it",
                [&](const std::string& word) { files = parse_part(word); });
  arguments.flag("--json", json, "Print the result as JSON");
  if (!arguments.parse()) return 0;

  if (!revision.empty() && model.find('@') != std::string::npos) {
    throw Error(fmt::format("--revision: {} names its revision already", model));
  }
  catch_stop_signals();
  download(revision.empty() ? model : model + "@" + revision, files, json);
  return 0;
}

}  // namespace

HubOptions hub_options(ModelFiles files) {
  return {.files = files, .on_progress = DownloadDisplay(), .on_notice = print_note};
}

const Command kDownload{"download", "Fetch a model from the Hugging Face hub, for use offline",
                        kExamples, run};

}  // namespace impel::cli
