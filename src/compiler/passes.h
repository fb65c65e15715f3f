// The passes, in the order that `build_plan` runs them. Each is in the file of its name.
#pragma once
#include "impel/recompute.h"
#include "ir/graph.h"
#include "ir/target.h"

namespace impel::compiler {

using ir::Graph;
using ir::Target;

/// Replaces the composites that the target lacks, and the markers that only gradients needed.
[[nodiscard]] Graph decompose(const Graph& graph, const Target& target);

/// Moves the collectives that are made on demand next to their uses, and gives all their turns.
[[nodiscard]] Graph order_collectives(const Graph& graph);

/// Casts around the ops that the target has only for f32 and i64. Under mixed precision it
/// comes after `set_precision` instead, and only then may leave a product its bf16 operands.
[[nodiscard]] Graph widen(const Graph& graph, const Target& target, bool is_mixed);

/// Replaces work on empty tensors by constants, so that no kernel meets a size of zero.
[[nodiscard]] Graph remove_empty(const Graph& graph);

/// Computes each common subexpression once.
[[nodiscard]] Graph merge_duplicates(const Graph& graph);

/// Folds constants, and rewrites expressions as cheaper ones with the same values.
[[nodiscard]] Graph simplify(const Graph& graph);

/// Makes one product of a sum of thin ones, such as the gradient of a weight that a loop reuses.
[[nodiscard]] Graph join_products(const Graph& graph);

/// Chooses layouts. Convolutions work channels-last between two permutes; moving each permute past
/// the ops that do not care about order lets it meet the next one and cancel.
[[nodiscard]] Graph sink_permutes(const Graph& graph);

/// Does the work that follows max pooling's gradient before it, where the tensors are smaller.
[[nodiscard]] Graph sink_unpooling(const Graph& graph);

/// Works out again, where they are read, the values that cost more to store than to make.
[[nodiscard]] Graph repeat_trifles(const Graph& graph);

/// Pads products until their rows are whole multiples of 16 bytes, taking f32 to be as large as
/// `operands`. It leaves those whose arithmetic would not repay the copies, or is less than
/// `least_flops`.
[[nodiscard]] Graph pad_products(const Graph& graph, DType operands, int64_t least_flops);

/// Adds a copy wherever a view is not enough: for a reshape that strides cannot express, for a
/// kernel that needs dense operands, and to give each output memory of its own.
[[nodiscard]] Graph insert_copies(const Graph& graph, const Target& target);

/// Does f32 products in `half`, and stores in it the activations and gradients between them.
[[nodiscard]] Graph set_precision(const Graph& graph, const Target& target, DType half);

/// Turns every map and reduction into part of a fused kernel or of a product's epilogue. Unless
/// `merge` is set, each gets a kernel to itself.
[[nodiscard]] Graph fuse(const Graph& graph, const Target& target, bool merge);

/// Has the backward pass make activations again, so that they need not be kept until then.
[[nodiscard]] Graph recompute(const Graph& graph, Recompute level);

/// Orders the launches to free memory early, and marks the updates that can be made in place.
[[nodiscard]] Graph schedule(const Graph& graph, const Target& target);

}  // namespace impel::compiler
