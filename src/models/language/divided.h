// Tensor parallelism, as in Megatron-LM. The first layer of a pair is cut by its outputs and the
// second by its inputs, so what lies between them needs no exchange, and the pair needs one sum in
// each direction. All of this also takes layers that are whole.
#pragma once
#include "models/language/parts.h"
#include "runtime/team.h"

namespace impel::language {

/// The outputs may be `groups` blocks, such as queries, keys and values, that are each to be cut.
void cut_outputs(const Part& linear, const runtime::TeamPtr& ranks, int64_t groups = 1);
void cut_inputs(const Part& linear, const runtime::TeamPtr& ranks);

/// Those among which it is cut.
[[nodiscard]] ir::Ranks ranks_of(const Part& linear);

/// `x`, which all of `linear`'s ranks have alike, for work of which each does only a part. Its
/// gradient is summed over them.
[[nodiscard]] Tensor hand_out(const Part& linear, const Tensor& x);
/// This rank's outputs, from an input that has been handed out.
[[nodiscard]] Tensor apply_first(const Part& linear, const Tensor& x);
/// All the outputs, from this rank's inputs.
[[nodiscard]] Tensor apply_second(const Part& linear, const Tensor& x);

/// Dropout of this rank's inputs to `linear`, which drops what it would of the whole.
[[nodiscard]] Tensor drop_inputs(const Part& linear, const Tensor& x, double probability);

}  // namespace impel::language
