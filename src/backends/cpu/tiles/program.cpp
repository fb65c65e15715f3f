#include "backends/cpu/tiles/program.h"

#include <map>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/caches.h"
#include "base/memory.h"

namespace impel::cpu {
namespace {

using Kind = Step::Kind;

// What a kept register holds, for an operand that repeats.
struct Kept {
  int64_t phase = -1;
  int64_t count = 0;
};

// The scratch memory starts with the lanes of each step, and then a `Kept` for each.
Lanes* lanes_in(std::byte* scratch) { return reinterpret_cast<Lanes*>(scratch); }
Kept* kept_in(std::byte* scratch, size_t steps) {
  return reinterpret_cast<Kept*>(lanes_in(scratch) + steps);
}

bool is_scalar(const Step& step) {
  return step.kind == Kind::Constant || step.kind == Kind::LoadScalar;
}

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

const std::byte* load(const Step& step, Kept& kept, Buffers buffers, int64_t first, int64_t count,
                      std::byte* own) {
  if (const std::byte* there = in_place(step, buffers, first, count)) return there;
  if (step.access.period > 0) {
    const int64_t phase = first % step.access.period;
    if (phase == kept.phase && count <= kept.count) return own;
    kept = {phase, count};
  }
  step.load(step.access.walker, memory_of(step, buffers), first, count, own);
  return own;
}

}  // namespace

TileProgram::TileProgram(std::vector<Step> steps, int64_t most_elements, int64_t most_rows,
                         bool looks_ahead)
    : steps_(std::move(steps)) {
  // Loads go first, so that they break no chain.
  std::vector<int> order(steps_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int s) { return steps_[s].arity == 0; });
  find_chains(order);
  place_registers(order, most_elements, most_rows);
  for (const int s : order) {
    const Access& access = steps_[s].access;
    const auto is_same = [&](int other) { return steps_[other].access.buffer == access.buffer; };
    const bool is_large =
        access.walker.run_length() * steps_[s].lane_bytes() > cache_sizes().level2;
    if (looks_ahead && steps_[s].streams() && is_large && streams_.size() < kMostStreams &&
        std::ranges::none_of(streams_, is_same)) {
      streams_.push_back(s);
    }
  }
}

void TileProgram::find_chains(const std::vector<int>& order) {
  std::vector<int> link_of(steps_.size(), -1);
  int last = -1;  // The last step of the chain that is being made.
  const auto end_chain = [&] {
    if (std::exchange(last, -1) >= 0) links_.push_back({link_codes(Extra::End)->front()});
  };
  for (const int s : order) {
    const Step& step = steps_[s];
    const bool is_link = step.kind == Kind::Link;
    if (last >= 0 && (!is_link || step.per_row != steps_[last].per_row)) end_chain();
    size_t from_last = 0;
    for (int i = 0; i < step.arity; ++i) {
      const int arg = step.args[i];
      if (arg == last) from_last |= 1U << i;
      if (arg != last && link_of[arg] >= 0) links_[link_of[arg]].out = arg;
    }
    if (is_link) link_of[s] = static_cast<int>(links_.size());
    if (last < 0 && !is_scalar(step)) tasks_.push_back({s, link_of[s]});
    if (!is_link) continue;
    // One that may write straight into an output must be told where, before its chain runs.
    if (step.access.native) tasks_.insert(tasks_.end() - 1, Task{s});
    links_.push_back({step.codes->at(from_last), step.args});
    last = s;
  }
  end_chain();
}

void TileProgram::place_registers(const std::vector<int>& order, int64_t most_elements,
                                  int64_t most_rows) {
  const auto claim = [&](int64_t bytes) {
    return std::exchange(scratch_bytes_, scratch_bytes_ + round_up(bytes, kAlignment));
  };
  const auto register_bytes = [&](const Step& step) {
    const int64_t lanes = step.per_row ? most_rows : most_elements;
    return (is_scalar(step) ? kChainBlock : lanes + kLaneBlock) * step.lane_bytes();
  };
  claim(std::ssize(steps_) * int64_t{sizeof(Lanes) + sizeof(Kept)});
  row_totals_ = claim(most_rows * int64_t{sizeof(Number)});

  std::vector<int> uses(steps_.size());
  for (const Step& step : steps_) {
    for (int i = 0; i < step.arity; ++i) ++uses[step.args[i]];
  }
  std::map<int64_t, Dims> idle;  // Registers, by size.
  for (const int s : order) {
    Step& step = steps_[s];
    Dims& spare = idle[register_bytes(step)];
    if (uses[s] > 0 && (step.is_kept() || spare.empty())) {
      step.place = claim(register_bytes(step));
    } else if (uses[s] > 0) {
      step.place = spare.back();
      spare.pop_back();
    }
    for (int i = 0; i < step.arity; ++i) {
      const Step& arg = steps_[step.args[i]];
      // One block of a spread value may stand for all, so a later link must not write over it.
      if (--uses[step.args[i]] == 0 && !arg.is_kept() && arg.kind != Kind::Spread) {
        idle[register_bytes(arg)].push_back(arg.place);
      }
    }
  }
}

void TileProgram::start(const Context& context) const {
  Lanes* lanes = lanes_in(context.scratch);
  std::fill_n(kept_in(context.scratch, steps_.size()), steps_.size(), Kept());
  for (const Step& step : steps_) {
    std::byte* own = context.scratch + step.place;
    *lanes++ = {own, is_scalar(step) ? 0 : -1};
    if (step.kind == Kind::LoadScalar) {
      step.load(step.access.walker, memory_of(step, context.buffers), 0, kChainBlock, own);
    } else if (step.kind == Kind::Constant && step.whole) {
      std::fill_n(reinterpret_cast<int64_t*>(own), kLaneBlock, step.number.whole());
    } else if (step.kind == Kind::Constant) {
      std::fill_n(reinterpret_cast<float*>(own), kChainBlock,
                  static_cast<float>(step.number.real()));
    }
  }
}

void TileProgram::run_step(const Context& context, const Tile& tile, int index) const {
  Lanes* const lanes = lanes_in(context.scratch);
  const Step& step = steps_[index];
  const int64_t first = step.per_row ? tile.first_total : tile.first;
  const int64_t count = step.per_row ? tile.rows : tile.rows * tile.columns;
  const std::byte* arg = lanes[step.args[0]].data;
  std::byte* out = context.scratch + step.place;
  const auto totals = [&](int64_t from) {
    return reinterpret_cast<std::byte*>(context.totals + step.reduction * context.total_count +
                                        from);
  };
  Lanes result{out};
  switch (step.kind) {
    case Kind::Load:
      result.data = load(step, kept_in(context.scratch, steps_.size())[index], context.buffers,
                         first, count, out);
      break;
    case Kind::LoadTotals: step.load(step.access.walker, totals(0), first, count, out); break;
    case Kind::Link:  // Only its place is chosen here.
    case Kind::Apply:
      if (std::byte* there = in_place(step, context.buffers, first, count)) out = there;
      result.data = out;
      if (step.kind == Kind::Apply) {
        const std::array args{lanes[step.args[0]], lanes[step.args[1]], lanes[step.args[2]]};
        step.apply(out, args.data(), count);
      }
      break;
    case Kind::Fold: step.fold(arg, tile.rows, tile.columns, totals(tile.first_total)); break;
    case Kind::FoldRows: {
      std::byte* row_totals = context.scratch + row_totals_;
      std::fill_n(reinterpret_cast<Number*>(row_totals), tile.rows, step.number);
      step.fold(arg, tile.rows, tile.columns, row_totals);
      step.load(step.access.walker, row_totals, 0, tile.rows, out);
      break;
    }
    case Kind::Spread:
      step.spread(arg, tile.rows,
                  tile.rows == 1 ? std::min(tile.columns, kChainBlock) : tile.columns, out);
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
  lanes[index] = result;
}

void TileProgram::run(const Context& context, const Tile& tile) const {
  const int64_t elements = tile.rows * tile.columns;
  std::array<const float*, kMostStreams> next;
  for (size_t i = 0; i < streams_.size(); ++i) {
    const Access& access = steps_[streams_[i]].access;
    next[i] = reinterpret_cast<const float*>(context.buffers[access.buffer]) +
              access.walker.offset_of(tile.first + elements);
  }
  // The first chain fetches them bit by bit, so that the memory works while it computes.
  std::span<const float* const> ahead(next.data(), streams_.size());
  for (const auto [index, link] : tasks_) {
    if (link < 0) {
      run_step(context, tile, index);
      continue;
    }
    const bool per_row = steps_[index].per_row;
    chain_(&links_[link], lanes_in(context.scratch), per_row ? tile.rows : elements,
           per_row ? ahead.first(0) : std::exchange(ahead, {}));
  }
  for (const float* array : ahead) {
    for (int64_t i = 0; i < elements; i += kLaneBlock) __builtin_prefetch(array + i);
  }
}

}  // namespace impel::cpu
