#pragma once
#include "distributed/layout.h"
#include "formats/pieces.h"

namespace impel {

/// Picks out what one rank writes of a run's state, so that each element is written once and the
/// ranks have about as much to write as one another.
class ShardPicker {
 public:
  explicit ShardPicker(const distributed::Layout& layout);

  /// `own` has values for what this rank holds of `variables`, or is empty.
  void add(std::string_view prefix, const nn::NamedVariables& variables,
           const nn::NamedTensors& own);
  /// Puts them in `file`.
  void finish(TensorFile& file) const;

 private:
  const distributed::Layout& layout_;
  std::vector<int64_t> loads_;  // Of each rank in a column, in bytes that any of them could write.
  nn::NamedTensors tensors_;
  std::map<std::string, Piece> pieces_;
};

}  // namespace impel
