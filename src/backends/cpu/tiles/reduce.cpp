// The domain is walked as [outer, reduced, inner] and folded into f64 totals [outer, inner]. Then
// the work for each row runs over the totals, as a map.
#include "backends/cpu/tiles/reduce.h"

#include "backends/cpu/tiles/sweep.h"
#include "backends/cpu/tiles/translate.h"
#include "base/arithmetic.h"
#include "base/memory.h"
#include "ir/build.h"
#include "ir/region.h"

namespace impel::cpu {
namespace {

struct Nest {
  explicit Nest(const ir::Region& region)
      : order(ir::axes_between(0, region.domain.rank())),
        reduced(ir::count_over(region.domain, region.reduced)),
        inner(ir::around(region.domain, region.reduced.back())[2]),
        outer(region.domain.elements() / reduced / inner) {
    std::stable_partition(order.begin(), order.begin() + region.reduced.back(),
                          [&](int axis) { return std::ranges::count(region.reduced, axis) == 0; });
  }

  Axes order;
  int64_t reduced;
  int64_t inner;
  int64_t outer;
};

class Reduction {
 public:
  Reduction(const Launch& launch, int threads)
      : Reduction(launch, Nest(ir::region_of(launch.attrs)), threads) {}

  [[nodiscard]] int64_t workspace_bytes() const {
    return threads_ * scratch_bytes_ +
           (split_ ? threads_ : 1) * set_size() * int64_t{sizeof(Number)};
  }

  void operator()(Buffers buffers, std::byte* workspace) const {
    auto* totals = reinterpret_cast<Number*>(workspace + threads_ * scratch_bytes_);
    parallel(threads_, [&](Worker worker) {
      TileProgram::Context context{buffers, workspace + worker.index * scratch_bytes_, totals,
                                   count_};
      folds_.start(context);
      if (split_) {
        context.totals += worker.index * set_size();
        fold(context, {0, nest_.outer}, worker.share(nest_.reduced));
        context.totals = totals;
        worker.barrier();
        merge(totals, worker);
      } else {
        fold(context, worker.share(nest_.outer), {0, nest_.reduced});
      }
      worker.barrier();
      finish_.run_share(context, worker);
    });
  }

 private:
  struct Total {
    ir::Fn fn;
    DType dtype;
    Number start;
  };

  Reduction(const Launch& launch, const Nest& nest, int threads)
      : Reduction(launch, nest, translate(launch, {Part::Kind::Folds, nest.order, nest.inner == 1}),
                  threads) {}

  Reduction(const Launch& launch, const Nest& nest, const std::vector<Step>& steps, int threads)
      : nest_(nest),
        count_(nest.outer * nest.inner),
        threads_(threads_worth(cycles_of(steps, count_ * nest.reduced), threads)),
        // With few outer positions, each worker takes part of the reduced axes instead.
        split_(threads_ > 1 && nest.outer < 4 * threads_ && nest.reduced >= 8 * threads_),
        folds_(steps, std::min(kTileElements, count_ * nest.reduced), 1),
        finish_(translate(launch, {.kind = Part::Kind::Finish}), count_),
        scratch_bytes_(std::max(folds_.scratch_bytes(), finish_.program().scratch_bytes())) {
    for (const Step& step : steps) {
      if (step.kind != Step::Kind::Fold) continue;
      totals_.push_back({step.fn, step.whole ? DType::I64 : DType::F32, step.number});
    }
  }

  // Of one worker's totals, padded so that no two share a cache line.
  [[nodiscard]] int64_t set_size() const {
    return round_up(std::ssize(totals_) * count_, kAlignment / sizeof(Number));
  }

  void fold(const TileProgram::Context& context, Range outer, Range reduced) const {
    for (int64_t k = 0; k < std::ssize(totals_); ++k) {
      std::fill_n(context.totals + k * count_ + outer.begin * nest_.inner,
                  outer.size() * nest_.inner, totals_[k].start);
    }
    if (nest_.inner == 1 && reduced.size() == nest_.reduced) {
      return fold_matrix(context, 0, outer, nest_.reduced,
                         [](int64_t row, int64_t) { return row; });
    }
    for (int64_t o = outer.begin; o < outer.end; ++o) {
      const int64_t first = o * nest_.reduced * nest_.inner;
      if (nest_.inner == 1) {
        fold_matrix(context, first + reduced.begin, {0, 1}, reduced.size(),
                    [&](int64_t, int64_t) { return o; });
      } else {
        fold_matrix(context, first, reduced, nest_.inner,
                    [&](int64_t, int64_t column) { return o * nest_.inner + column; });
      }
    }
  }

  // Cuts `rows` of a matrix that starts at position `first` into tiles.
  template <class FirstTotal>
  void fold_matrix(const TileProgram::Context& context, int64_t first, Range rows, int64_t columns,
                   const FirstTotal& first_total) const {
    const int64_t height = std::max<int64_t>(kTileElements / columns, 1);
    for (int64_t row = rows.begin; row < rows.end; row += height) {
      for (int64_t column = 0; column < columns; column += kTileElements) {
        folds_.run(context, {first + row * columns + column, std::min(height, rows.end - row),
                             std::min(kTileElements, columns - column), first_total(row, column)});
      }
    }
  }

  // Into the first worker's totals, in a fixed order so that the bits do not vary.
  void merge(Number* totals, Worker worker) const {
    const Range mine = worker.share(std::ssize(totals_) * count_);
    for (int64_t i = mine.begin; i < mine.end; ++i) {
      const Total& total = totals_[i / count_];
      for (int other = 1; other < worker.count; ++other) {
        totals[i] = evaluate(total.fn, {totals[i], totals[other * set_size() + i]}, total.dtype,
                             total.dtype);
      }
    }
  }

  Nest nest_;
  int64_t count_;
  int threads_;
  bool split_;
  TileProgram folds_;
  Sweep finish_;
  int64_t scratch_bytes_;
  std::vector<Total> totals_;
};

}  // namespace

Kernel prepare_reduce(const Launch& launch, int threads) {
  Reduction reduction(launch, threads);
  return {reduction.workspace_bytes(), std::move(reduction)};
}

}  // namespace impel::cpu
