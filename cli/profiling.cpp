#include "profiling.h"

#include <fmt/core.h>

#include <ranges>

#include "console.h"
#include "impel/error.h"

namespace impel::cli {

Profiling::Profiling(Arguments& arguments, Execution& execution) {
  arguments.add("--profile", "FILE", "Write a trace for Perfetto, and list the costliest kernels",
                [&](const std::string& file) {
                  file_ = file;
                  // Better to learn now than after a long run.
                  if (!is_directory(absolute(file_).parent_path()) || is_directory(file_)) {
                    throw Error(fmt::format("--profile: {} cannot be written", file));
                  }
                  execution.on_run = std::bind_front(&Profile::record, &profile_);
                });
}

void Profiling::finish(const Placement& placement) const {
  constexpr int kListed = 15;
  if (file_.empty() || is_silent()) return;
  profile_.save(file_);
  const std::vector<KernelTime> kernels = profile_.kernels(placement);
  double total = 0;
  for (const KernelTime& kernel : kernels) total += kernel.seconds;
  print_note(fmt::format("{:<46} {:>6} {:>9} {:>9} {:>9}", "kernel", "share", "launches",
                         "measured", "predicted"));
  for (const auto& [name, launches, seconds, predicted] : kernels | std::views::take(kListed)) {
    const auto count = static_cast<double>(launches);
    print_note(fmt::format("{:<46} {:>5.1f}% {:>9} {:>9} {:>9}", name, 100 * seconds / total,
                           launches, format_seconds(seconds / count),
                           format_seconds(predicted / count)));
  }
  print_note(fmt::format("trace in {}; open it at ui.perfetto.dev", printable(file_.string())));
}

}  // namespace impel::cli
