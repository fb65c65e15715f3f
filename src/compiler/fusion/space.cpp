#include "compiler/fusion/space.h"

#include <algorithm>

namespace impel::compiler {

Space::Space(const Shape& shape, const Shape& rows) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1) loops_.push_back({shape[axis], rows[axis] == 1});
  }
}

Shape Space::shape() const {
  Dims dims;
  for (const Loop& loop : loops_) dims.push_back(loop.size);
  return dims;
}

Axes Space::reduced_axes() const {
  Axes axes;
  for (int axis = 0; axis < std::ssize(loops_); ++axis) {
    if (loops_[axis].reduced) axes.push_back(axis);
  }
  return axes;
}

bool Space::has_rows_within(int64_t longest) const {
  int64_t length = 1;
  for (const Loop& loop : loops_) length *= loop.reduced ? loop.size : 1;
  return length <= longest && std::ranges::is_sorted(loops_, {}, &Loop::reduced);
}

std::optional<Space> Space::join(const Space& other, bool rows_only) const {
  const bool must_agree = reduces() && other.reduces();
  std::vector<Loop> theirs(other.loops_.rbegin(), other.loops_.rend());
  Space joined;
  for (Loop mine : loops_) {
    if (rows_only && mine.reduced) {
      joined.loops_.push_back(mine);
      continue;
    }
    while (mine.size > 1) {
      if (theirs.empty()) return std::nullopt;
      Loop& next = theirs.back();
      const int64_t size = std::min(mine.size, next.size);
      if (mine.size % size != 0 || next.size % size != 0) return std::nullopt;
      if (must_agree && mine.reduced != next.reduced) return std::nullopt;
      joined.loops_.push_back({size, mine.reduced || next.reduced});
      mine.size /= size;
      next.size /= size;
      if (next.size == 1) theirs.pop_back();
    }
  }
  if (!theirs.empty()) return std::nullopt;
  return joined;
}

}  // namespace impel::compiler
