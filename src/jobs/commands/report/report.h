// A run's report.html. Each section is HTML, and is empty if it has nothing to show.
#pragma once
#include "jobs/commands/report/exhibits.h"
#include "jobs/journal.h"

namespace impel {

struct RunStory {
  const TrainJob& job;  ///< With its recipe filled in.
  const TrainSetup& setup;
  const TrainPlan& plan;
  std::vector<JournalEntry> journal;
  const TrainResult* result = nullptr;  ///< Null while it is under way, and if it failed.
  std::string failure;
  Exhibits exhibits;
};

[[nodiscard]] std::string run_page(const RunStory& story);

namespace page {

/// "91.87%" for a metric that is a share, and else "0.2291".
[[nodiscard]] std::string metric_text(std::string_view name, double value);

// In curves.cpp.
[[nodiscard]] std::string learning_curves(const RunStory& story);
[[nodiscard]] std::string pace_curves(const RunStory& story);
[[nodiscard]] std::string number_scatter(const Exhibits& exhibits);

// In samples.cpp.
[[nodiscard]] std::string confusion_section(const Confusion& confusion,
                                            const std::vector<std::string>& labels, bool of_pixels);
[[nodiscard]] std::string exhibit_sections(const Exhibits& exhibits);

}  // namespace page
}  // namespace impel
