#pragma once
#include <functional>

#include "compiler/lower.h"
#include "impel/precision.h"
#include "impel/recompute.h"
#include "ir/target.h"

namespace impel::compiler {

struct PipelineOptions {
  bool optimize = true;
  std::function<void(std::string_view pass, std::string_view graph)> on_pass;
  Precision precision = Precision::Fp32;
  int arguments = 0;  ///< As `Plan` has it.
  /// A smaller product takes a card a few microseconds, as would the launches that padded it.
  int64_t least_padded_flops = int64_t{1} << 28;
  Recompute recompute = Recompute::None;
  bool pack_weights = false;
  bool verify = true;  ///< A plan that will never run can spare the time.
};

/// Runs the passes, verifying the graph after each, and plans its memory.
[[nodiscard]] Plan build_plan(ir::Graph graph, const ir::Target& target,
                              WorkspaceSize workspace_size, const PipelineOptions& options);

}  // namespace impel::compiler
