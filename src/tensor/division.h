// Variables whose elements are divided among ranks. Such a one keeps its whole shape: reading it
// gathers the pieces, and assigning to it keeps this rank's. Both need no other code to know.
#pragma once
#include "impel/variable.h"
#include "ir/attributes.h"

namespace impel::detail {

struct Division {
  /// This rank's piece of a whole value.
  [[nodiscard]] Tensor piece_of(const Tensor& whole) const;
  [[nodiscard]] Tensor whole_from(const Tensor& own, const Shape& whole) const;

  std::shared_ptr<ir::Ranks> ranks;
  /// For a cut: the ranks take runs of this many elements in turn. For shards it is 0.
  int64_t run = 0;
  Variable piece;  ///< That of a cut may be sharded in its turn.
};

/// Null unless it is divided.
[[nodiscard]] const Division* division_of(const Variable& variable);

/// Whether it is divided by `cut`, rather than by `shard` or not at all.
[[nodiscard]] bool is_cut(const Variable& variable);

/// For tensor parallelism: each rank takes an equal part along `axis`, of each of `groups` equal
/// blocks. Those who know compute with that piece, rather than gather the whole.
void cut(const Variable& variable, std::shared_ptr<ir::Ranks> ranks, int axis, int64_t groups = 1);
/// Each rank takes an equal stretch of the flattened elements, and the last are padded with zeros.
void shard(const Variable& variable, std::shared_ptr<ir::Ranks> ranks);
/// Cuts `variable` as `model` is cut, if it is.
void cut_like(const Variable& variable, const Variable& model);
/// Makes it whole again on every rank.
void reunite(const Variable& variable);
/// Likewise, but with zeros for its values, so that no other rank need be there. For planning.
void drop_pieces(Variable variable);

/// `whole`, flattened and padded to divide among `ranks`.
[[nodiscard]] Tensor padded_for(const ir::Ranks& ranks, const Tensor& whole);
/// This rank's stretch of that.
[[nodiscard]] Tensor shard_of(const ir::Ranks& ranks, const Tensor& whole);
/// The reverse of `padded_for`.
[[nodiscard]] Tensor unpadded(const Tensor& flat, const Shape& whole);

/// What this rank computes with: its piece if it is cut, and else itself.
[[nodiscard]] Variable local(const Variable& variable);
/// What this rank stores of it.
[[nodiscard]] Variable held(const Variable& variable);
/// From a value for the whole variable to one for `held(variable)`, and back.
[[nodiscard]] Tensor held_part(const Variable& variable, const Tensor& whole);
[[nodiscard]] Tensor whole_from_held(const Variable& variable, const Tensor& own);

}  // namespace impel::detail
