#pragma once
#include "arguments.h"
#include "impel/commands/profile.h"

namespace impel::cli {

/// --profile, which times every launch of the job that has `execution`.
class Profiling {
 public:
  Profiling(Arguments& arguments, Execution& execution);
  Profiling(const Profiling&) = delete;
  Profiling& operator=(const Profiling&) = delete;

  /// If it was asked for, writes the trace, and lists the costliest kernels on standard error.
  void finish(const Placement& placement) const;

 private:
  std::filesystem::path file_;
  Profile profile_;
};

}  // namespace impel::cli
