#pragma once
#include <algorithm>

#include "ir/layout.h"

namespace impel::cpu {

/// Finds a strided array's elements by their row-major positions.
class Walker {
 public:
  Walker() : Walker(ir::Layout::dense({})) {}
  explicit Walker(const ir::Layout& layout) {
    const ir::Layout runs = layout.collapsed();
    offset_ = runs.offset;
    for (int axis = runs.shape.rank() - 1; axis >= 0; --axis) {
      axes_.push_back({runs.shape[axis], runs.strides[axis]});
    }
    inner_ = axes_[0];
    one_run_ = axes_.size() == 1;
  }

  /// The length and the stride of an evenly spaced run.
  [[nodiscard]] int64_t run_length() const { return inner_.size; }
  [[nodiscard]] int64_t stride() const { return inner_.stride; }
  [[nodiscard]] bool is_one_run() const { return one_run_; }

  /// The number of positions after which the elements repeat, or 0 if they do not.
  [[nodiscard]] int64_t period() const {
    if (axes_.back().stride != 0) return 0;
    int64_t count = 1;
    for (size_t i = 0; i + 1 < axes_.size(); ++i) count *= axes_[i].size;
    return count;
  }

  [[nodiscard]] int64_t offset_of(int64_t position) const {
    if (is_one_run()) return offset_ + position * stride();
    int64_t offset = offset_;
    for (size_t i = 0; i + 1 < axes_.size(); ++i) {
      offset += position % axes_[i].size * axes_[i].stride;
      position /= axes_[i].size;
    }
    return offset + position * axes_.back().stride;
  }

  /// Whether `count` elements from position `first` lie side by side.
  [[nodiscard]] bool is_contiguous(int64_t first, int64_t count) const {
    return stride() == 1 && (is_one_run() || first % run_length() + count <= run_length());
  }

  /// From the start of one run to that of the next, within a sheet.
  [[nodiscard]] int64_t run_step() const { return is_one_run() ? 0 : axes_[1].stride; }

  /// Calls `visit(done, offset, runs, length)` for each sheet of evenly spaced, equal runs among
  /// `count` elements from `first`. Runs may be short, and this divides only once a sheet.
  template <class Visit>
  [[gnu::always_inline]] void for_each_sheet(int64_t first, int64_t count,
                                             const Visit& visit) const {
    if (is_one_run()) return visit(0, offset_of(first), 1, count);
    const Axis inner = inner_;
    const int64_t outer = axes_[1].size;
    for (int64_t done = 0; done < count;) {
      const int64_t at = first + done;
      const int64_t length = std::min(inner.size - at % inner.size, count - done);
      const int64_t runs =
          length < inner.size ? 1 : std::min((count - done) / length, outer - at / length % outer);
      visit(done, offset_of(at), runs, length);
      done += runs * length;
    }
  }

  /// Calls `visit(done, offset, length)` for each run.
  template <class Visit>
  [[gnu::always_inline]] void for_each_run(int64_t first, int64_t count, const Visit& visit) const {
    const int64_t step = run_step();
    for_each_sheet(first, count,
                   [&](int64_t done, int64_t offset, int64_t runs, int64_t length)
                       __attribute__((always_inline)) {
                         for (int64_t run = 0; run < runs; ++run)
                           visit(done + run * length, offset + run * step, length);
                       });
  }

 private:
  struct Axis {
    int64_t size;
    int64_t stride;
  };

  std::vector<Axis> axes_;  // Innermost first.
  int64_t offset_;
  // Kept at hand, since they are asked for at every step of every tile.
  Axis inner_;
  bool one_run_;
};

}  // namespace impel::cpu
