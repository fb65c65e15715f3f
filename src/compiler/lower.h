#pragma once
#include "compiler/plan.h"
#include "ir/graph.h"

namespace impel::compiler {

/// The bytes of scratch memory that a launch needs. Only its back end can tell.
using WorkspaceSize = FunctionRef<int64_t(const Launch&)>;

/// Gives each value of a scheduled graph a buffer, and describes each launch. Where it can, a
/// launch writes over an input that no one else will read. The inputs from `first_steady` on
/// are steady, unless the graph updates them.
[[nodiscard]] Plan lower(const ir::Graph& graph, WorkspaceSize workspace_size, size_t first_steady);

}  // namespace impel::compiler
