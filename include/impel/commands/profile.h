// Where a job's time went, kernel by kernel. Link `impel::commands`.
#pragma once
#include <array>
#include <chrono>
#include <filesystem>

#include "impel/task.h"

namespace impel {

/// All the launches of one op and size.
struct KernelTime {
  std::string name;
  int64_t launches = 0;
  double seconds = 0;
  double predicted_seconds = 0;  ///< As `run_plan` would have it.
};

/// Give it each run's times:
///
///     execution.on_run = std::bind_front(&Profile::record, &profile);
class Profile {
 public:
  void record(const ProgramInfo& program, std::span<const double> seconds);

  /// Writes the first 200,000 launches as a trace that Perfetto and Chrome open. Collectives
  /// have a track of their own.
  void save(const std::filesystem::path& file) const;

  /// The costliest first. Each program's first run is left out, unless none had a second.
  [[nodiscard]] std::vector<KernelTime> kernels(const Placement& placement) const;

 private:
  struct Program {
    std::array<int64_t, 3> key;
    std::vector<LaunchCost> costs;
    std::vector<double> seconds = {};
    int64_t runs = 0;
  };

  struct Run {
    size_t program;
    double start;
    std::vector<double> seconds;
  };

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<Program> programs_;
  std::vector<Run> runs_;
  size_t events_ = 0;
};

}  // namespace impel
