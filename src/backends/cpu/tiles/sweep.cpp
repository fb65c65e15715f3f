#include "backends/cpu/tiles/sweep.h"

#include <numeric>

#include "base/arithmetic.h"

namespace impel::cpu {
namespace {

// The shortest run of any operand, such as the length of a bias, in whole blocks.
int64_t shortest_run(const std::vector<Step>& steps, int64_t elements) {
  int64_t run = elements;
  for (const Step& step : steps) {
    if (step.kind == Step::Kind::Load) run = std::min(run, step.access.walker.run_length());
  }
  return std::lcm(run, kLaneBlock);
}

}  // namespace

int64_t cycles_of(const std::vector<Step>& steps, int64_t elements) {
  int64_t per_block = 0;
  for (const Step& step : steps) {
    const bool one_by_one = step.kind == Step::Kind::Load && step.access.walker.stride() > 1;
    per_block += one_by_one ? kLaneBlock : 1;
  }
  return ceil_div(elements, kLaneBlock) * per_block;
}

// Tiles keep in step with the runs. A long run can then be read where it is, and a short one that
// repeats is loaded once.
Sweep::Sweep(const std::vector<Step>& steps, int64_t elements, bool looks_ahead)
    : elements_(elements),
      line_(shortest_run(steps, elements)),
      tile_(line_ < kTileElements ? kTileElements / line_ * line_ : kTileElements),
      program_(steps, std::min(tile_, elements), 1, looks_ahead) {
  if (line_ < kTileElements) line_ = round_up(elements, tile_);
}

void Sweep::run(const TileProgram::Context& context, Range positions) const {
  int64_t line_end = (positions.begin / line_ + 1) * line_;
  for (int64_t first = positions.begin; first < positions.end;) {
    if (first == line_end) line_end += line_;
    int64_t count = std::min({tile_, positions.end - first, line_end - first});
    // A ragged end has to be copied, so it goes alone.
    if (count > 4 * kLaneBlock) count -= count % kLaneBlock;
    program_.run(context, {first, 1, count});
    first += count;
  }
}

void Sweep::run_share(const TileProgram::Context& context, Worker worker) const {
  const Range tiles = worker.share(ceil_div(elements_, tile_));
  if (tiles.size() == 0) return;
  program_.start(context);
  run(context, {tiles.begin * tile_, std::min(tiles.end * tile_, elements_)});
}

}  // namespace impel::cpu
