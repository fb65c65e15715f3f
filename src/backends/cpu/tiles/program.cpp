#include "backends/cpu/tiles/program.h"

#include <map>
#include <utility>

#include "base/arithmetic.h"
#include "base/memory.h"

namespace impel::cpu {
namespace {

using Kind = Step::Kind;

// The scratch memory starts with one for each step.
struct Slot {
  Lanes lanes;
  // What a kept register holds, for an operand that repeats.
  int64_t phase = -1;
  int64_t count = 0;
};

Slot* slots_in(std::byte* scratch) { return reinterpret_cast<Slot*>(scratch); }

// Loops run on to the end of a block, so only whole blocks can be used where they are.
inline std::byte* in_place(const Step& step, Buffers buffers, int64_t first, int64_t count) {
  const Access& access = step.access;
  if (!access.native || count % kLaneBlock != 0 || !access.walker.is_contiguous(first, count)) {
    return nullptr;
  }
  return buffers[access.buffer] + access.walker.offset_of(first) * step.lane_bytes();
}

const std::byte* memory_of(const Step& step, Buffers buffers) {
  return step.access.buffer < 0 ? nullptr : buffers[step.access.buffer];
}

const std::byte* load(const Step& step, Slot& slot, Buffers buffers, int64_t first, int64_t count,
                      std::byte* own) {
  if (const std::byte* there = in_place(step, buffers, first, count)) return there;
  if (step.access.period > 0) {
    const int64_t phase = first % step.access.period;
    if (phase == slot.phase && count <= slot.count) return own;
    slot.phase = phase;
    slot.count = count;
  }
  step.load(step.access.walker, memory_of(step, buffers), first, count, own);
  return own;
}

}  // namespace

TileProgram::TileProgram(std::vector<Step> steps, int64_t most_elements, int64_t most_rows)
    : steps_(std::move(steps)) {
  const auto claim = [&](int64_t bytes) {
    return std::exchange(scratch_bytes_, scratch_bytes_ + round_up(bytes, kAlignment));
  };
  const auto register_bytes = [&](const Step& step) {
    const bool scalar = step.kind == Kind::Constant || step.kind == Kind::LoadScalar;
    const int64_t lanes = step.per_row ? most_rows : most_elements;
    return (scalar ? kLaneBlock : lanes + kLaneBlock) * step.lane_bytes();
  };
  claim(std::ssize(steps_) * int64_t{sizeof(Slot)});
  row_totals_ = claim(most_rows * int64_t{sizeof(Number)});

  std::vector<int> uses(steps_.size());
  for (const Step& step : steps_) {
    for (int i = 0; i < step.arity; ++i) ++uses[step.args[i]];
  }
  std::map<int64_t, Dims> idle;  // Registers, by size.
  for (int s = 0; s < std::ssize(steps_); ++s) {
    Step& step = steps_[s];
    if (step.kind != Kind::Constant && step.kind != Kind::LoadScalar) tile_steps_.push_back(s);
    Dims& spare = idle[register_bytes(step)];
    if (uses[s] > 0 && (step.is_kept() || spare.empty())) {
      step.place = claim(register_bytes(step));
    } else if (uses[s] > 0) {
      step.place = spare.back();
      spare.pop_back();
    }
    for (int i = 0; i < step.arity; ++i) {
      const Step& arg = steps_[step.args[i]];
      if (--uses[step.args[i]] == 0 && !arg.is_kept())
        idle[register_bytes(arg)].push_back(arg.place);
    }
  }
}

void TileProgram::start(const Context& context) const {
  Slot* slot = slots_in(context.scratch);
  for (const Step& step : steps_) {
    std::byte* own = context.scratch + step.place;
    *slot++ = {.lanes = {own, 0}};
    if (step.kind == Kind::LoadScalar) {
      step.load(step.access.walker, memory_of(step, context.buffers), 0, kLaneBlock, own);
    } else if (step.kind == Kind::Constant && step.whole) {
      std::fill_n(reinterpret_cast<int64_t*>(own), kLaneBlock, step.number.whole());
    } else if (step.kind == Kind::Constant) {
      std::fill_n(reinterpret_cast<float*>(own), kLaneBlock,
                  static_cast<float>(step.number.real()));
    }
  }
}

void TileProgram::run(const Context& context, const Tile& tile) const {
  Slot* const slots = slots_in(context.scratch);
  for (const int s : tile_steps_) {
    const Step& step = steps_[s];
    const int64_t first = step.per_row ? tile.first_total : tile.first;
    const int64_t count = step.per_row ? tile.rows : tile.rows * tile.columns;
    const std::byte* arg = slots[step.args[0]].lanes.data;
    std::byte* out = context.scratch + step.place;
    const auto totals = [&](int64_t from) {
      return reinterpret_cast<std::byte*>(context.totals + step.reduction * context.total_count +
                                          from);
    };
    Lanes result{out};
    switch (step.kind) {
      case Kind::Load:
        result.data = load(step, slots[s], context.buffers, first, count, out);
        break;
      case Kind::LoadTotals: step.load(step.access.walker, totals(0), first, count, out); break;
      case Kind::Apply: {
        if (std::byte* there = in_place(step, context.buffers, first, count)) out = there;
        const std::array args{slots[step.args[0]].lanes, slots[step.args[1]].lanes,
                              slots[step.args[2]].lanes};
        step.apply(out, args.data(), count);
        result.data = out;
        break;
      }
      case Kind::Fold: step.fold(arg, tile.rows, tile.columns, totals(tile.first_total)); break;
      case Kind::FoldRows: {
        std::byte* row_totals = context.scratch + row_totals_;
        std::fill_n(reinterpret_cast<Number*>(row_totals), tile.rows, step.number);
        step.fold(arg, tile.rows, tile.columns, row_totals);
        step.load(step.access.walker, row_totals, 0, tile.rows, out);
        break;
      }
      case Kind::Spread:
        step.spread(arg, tile.rows, tile.rows == 1 ? kLaneBlock : tile.columns, out);
        result.mask = tile.rows == 1 ? 0 : -1;
        break;
      case Kind::Store:
        if (arg != in_place(step, context.buffers, first, count)) {
          step.store(step.access.walker, context.buffers[step.access.buffer], first, count, arg);
        }
        break;
      case Kind::Constant:
      case Kind::LoadScalar: break;
    }
    slots[s].lanes = result;
  }
}

}  // namespace impel::cpu
