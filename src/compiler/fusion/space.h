#pragma once
#include <optional>

#include "impel/shape.h"

namespace impel::compiler {

/// The loops of a fused kernel, outermost first.
///
/// Values of different shapes can share loops as long as one shape can be had from the other by
/// splitting axes: [6, 4] and [2, 12] both run over [2, 3, 4]. That is how fusion sees through
/// reshapes.
class Space {
 public:
  Space() = default;
  /// Loops over `shape`, of which those that `rows` has as size 1 are reduced.
  Space(const Shape& shape, const Shape& rows);

  [[nodiscard]] Shape shape() const;
  [[nodiscard]] Axes reduced_axes() const;
  [[nodiscard]] bool reduces() const { return !reduced_axes().empty(); }
  /// Whether the reduced loops are the innermost, and make rows of at most `longest` elements.
  [[nodiscard]] bool has_rows_within(int64_t longest) const;

  /// Loops that serve both. If both reduce, they must reduce the same elements.
  [[nodiscard]] std::optional<Space> with(const Space& other) const { return join(other, false); }
  /// These loops, split so that those that are not reduced also serve `rows`.
  [[nodiscard]] std::optional<Space> with_rows(const Space& rows) const { return join(rows, true); }

 private:
  struct Loop {
    int64_t size;
    bool reduced;
  };

  [[nodiscard]] std::optional<Space> join(const Space& other, bool rows_only) const;

  std::vector<Loop> loops_;  // None has size 1.
};

}  // namespace impel::compiler
