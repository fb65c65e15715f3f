#pragma once
#include <optional>
#include <variant>

#include "impel/commands.h"

namespace impel::cli {

struct DevicesJob {
  Execution execution;
};

struct Request {
  std::variant<TrainJob, EvalJob, PredictJob, BenchJob, DevicesJob> job;
  bool json = false;
};

/// Gives nothing if help or the version was asked for, and has been printed.
/// Throws `Error` for wrong arguments.
[[nodiscard]] std::optional<Request> parse_arguments(int argc, const char* const* argv);

}  // namespace impel::cli
