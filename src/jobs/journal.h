// A run's figures as it goes, in metrics.jsonl and in TensorBoard's events. docs/watching.md has
// the format.
#pragma once
#include <fstream>
#include <map>

#include "base/files.h"

namespace impel {

inline constexpr const char* kMetricsName = "metrics.jsonl";
inline constexpr const char* kReportName = "report.html";

[[nodiscard]] double unix_time();

struct JournalEntry {
  int64_t step = 0;
  int64_t epoch = 0;
  double time = 0;
  std::map<std::string, double> figures;

  [[nodiscard]] bool ends_epoch() const { return figures.contains("train_loss"); }
};

/// Lines that are damaged, as a kill may leave the last, are passed over.
[[nodiscard]] std::vector<JournalEntry> read_journal(const Path& folder);

/// Whether it is one of the files that a run keeps about itself, and so no reason to refuse a
/// folder.
[[nodiscard]] bool is_journal_file(const Path& path);

/// A write that fails does not end the run. If the disk is full, the next checkpoint says so.
class Journal {
 public:
  /// It keeps what the folder has of the first so many steps and epochs.
  Journal(Path folder, int64_t steps, int64_t epochs);

  /// Replaces the folder's files. Until then, entries are only held.
  void open();
  void add(int64_t step, int64_t epoch, std::map<std::string, double> figures);

 private:
  void write(const JournalEntry& entry);

  Path folder_;
  std::vector<JournalEntry> held_;
  bool is_open_ = false;
  std::ofstream metrics_;
  std::ofstream events_;
};

}  // namespace impel
