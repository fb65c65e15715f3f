// Tensors that are stored in pieces, each in the file of the rank that held it.
#pragma once
#include <optional>

#include "impel/safetensors.h"

namespace impel {

/// Where a piece's elements belong. The whole is dealt out to `hands` in runs of `run` elements, in
/// turn, and the piece is a stretch of one hand, from `first` on. What passes its end is padding.
struct Piece {
  Shape whole;
  int64_t run = 1;
  int64_t hands = 1;
  int64_t hand = 0;
  int64_t first = 0;
};

/// Notes in `file` which of its tensors are pieces.
void describe_pieces(const std::map<std::string, Piece>& pieces, TensorFile& file);

/// All the files' tensors, whole, with the first file's metadata. One that is in pieces is put
/// together only when it is read. Throws `Error`, beginning with `source`, if they do not fit.
[[nodiscard]] TensorFile join_pieces(const std::vector<TensorFile>& files, std::string_view source);

}  // namespace impel
