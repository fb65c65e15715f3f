#include "jobs/journal.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "formats/events.h"
#include "formats/json.h"

namespace impel {
namespace {

constexpr std::string_view kEventsStem = "events.out.tfevents.";
constexpr const char* kFreshMetricsName = ".metrics.jsonl.impel";
constexpr std::string_view kEventsEnd = ".impel";

bool is_events_file(const Path& path) {
  const std::string name = path.filename();
  return name.starts_with(kEventsStem) && name.ends_with(kEventsEnd);
}

std::string line_of(const JournalEntry& entry) {
  std::string line = fmt::format(R"({{"step": {}, "epoch": {}, "time": {:.3f})", entry.step,
                                 entry.epoch, entry.time);
  for (const auto& [name, value] : entry.figures) {
    line += fmt::format(", {}: {}", Json(name).dump(-1, ' ', true, Json::error_handler_t::replace),
                        std::isfinite(value) ? fmt::format("{}", value) : "null");
  }
  return line + "}\n";
}

// TensorBoard groups its charts by what comes before the slash.
std::string event_of(const JournalEntry& entry) {
  std::map<std::string, double> by_tag;
  for (const auto& [name, value] : entry.figures) {
    const bool is_validation = name.starts_with("val_");
    by_tag[is_validation ? "val/" + name.substr(4)
                         : "train/" + (name == "train_loss" ? "epoch_loss" : name)] = value;
  }
  return events::scalars(entry.time, entry.step, by_tag);
}

}  // namespace

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::vector<JournalEntry> read_journal(const Path& folder) {
  std::vector<JournalEntry> entries;
  std::ifstream file(folder / kMetricsName);
  for (std::string line; std::getline(file, line);) {
    const Json json = Json::parse(line, nullptr, false);
    JournalEntry entry;
    for (const auto& [name, value] : json.items()) {
      if (json.is_object() && value.is_number()) entry.figures[name] = value;
    }
    const auto take = [&](const char* name) {
      const auto found = entry.figures.extract(name);
      return found ? std::clamp(found.mapped(), 0.0, 0x1p62) : 0;
    };
    entry.step = static_cast<int64_t>(take("step"));
    entry.epoch = static_cast<int64_t>(take("epoch"));
    entry.time = take("time");
    if (entry.step > 0) entries.push_back(std::move(entry));
  }
  return entries;
}

// Other programs write files of the other two names, but not beside Impel's events.
bool is_journal_file(const Path& path) {
  if (is_events_file(path) || path.filename() == kFreshMetricsName) return true;
  return (path.filename() == kMetricsName || path.filename() == kReportName) &&
         std::ranges::any_of(list_folder(path.parent_path()), is_events_file);
}

Journal::Journal(Path folder, int64_t steps, int64_t epochs) : folder_(std::move(folder)) {
  if (steps > 0) held_ = read_journal(folder_);
  std::erase_if(held_, [&](const JournalEntry& entry) {
    return entry.step > steps || (entry.ends_epoch() && entry.epoch > epochs);
  });
}

void Journal::open() {
  if (std::exchange(is_open_, true)) return;
  // A TensorBoard that is watching reads on from where it was, unless the file has a new name.
  const double now = unix_time();
  const Path events = folder_ / fmt::format("{}{:.6f}{}", kEventsStem, now, kEventsEnd);
  events_.open(events, std::ios::binary);
  events_ << events::opening(now) << std::flush;
  std::error_code ignored;
  for (const Path& path : list_folder(folder_)) {
    if (path != events && (is_events_file(path) || path.filename() == kReportName)) {
      std::filesystem::remove(path, ignored);
    }
  }
  // A kill now must not lose the lines that are kept.
  const Path fresh = folder_ / kFreshMetricsName;
  metrics_.open(fresh);
  for (const JournalEntry& entry : std::exchange(held_, {})) write(entry);
  if (metrics_) std::filesystem::rename(fresh, folder_ / kMetricsName, ignored);
}

void Journal::add(int64_t step, int64_t epoch, std::map<std::string, double> figures) {
  JournalEntry entry{step, epoch, unix_time(), std::move(figures)};
  if (is_open_) return write(entry);
  held_.push_back(std::move(entry));
}

void Journal::write(const JournalEntry& entry) {
  metrics_ << line_of(entry) << std::flush;
  events_ << event_of(entry) << std::flush;
}

}  // namespace impel
