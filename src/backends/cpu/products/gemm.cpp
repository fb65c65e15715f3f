#include "backends/cpu/products/gemm.h"

#include "backends/cpu/products/pack.h"
#include "backends/cpu/products/planning.h"

namespace impel::cpu {
namespace {

/// Results are reported in blocks of this many elements: a call costs as much as a few hundred.
constexpr int64_t kReportedElements = 4096;

/// Each row of an unpacked b may lie on a page of its own, and a core keeps about so many at hand.
constexpr int64_t kInPlaceDepth = 128;

/// If b is read only once, each row must be prefetched, and a core follows about so many streams.
constexpr int64_t kStreamedDepth = 32;

/// Shorter rows of b would make each step wait for the sums of the last.
constexpr int64_t kLeastStreamed = 256;

std::array<int64_t, kMostTileRows> multiples_of(int64_t stride) {
  std::array<int64_t, kMostTileRows> offsets;
  for (int i = 0; i < kMostTileRows; ++i) offsets[i] = i * stride;
  return offsets;
}

}  // namespace

Gemm::Gemm(GemmSize largest, Strides2 a, Strides2 b, Elements elements)
    : kernels_(&tile_kernels()),
      elements_(elements),
      a_(a),
      b_(b),
      panel_width_(std::min(kernels_->most_columns, round_up(largest.n, kernels_->lanes))),
      method_(choose_method(largest)),
      // A tile of a transposed a uses a third of each cache line. If several panels will meet
      // that tile, it is worth making dense.
      packs_a_(method_ == Method::Packed && a.row == 1 && a.column > kLineFloats &&
               largest.n > kernels_->most_columns),
      blocks_(choose_blocks(largest)) {}

Gemm::Method Gemm::choose_method(GemmSize size) const {
  // With no more rows than this, b is read too few times to earn back the cost of packing it.
  constexpr int64_t kFewRows = 12 * kTileRows;
  const int64_t lanes = kernels_->lanes;
  if (elements_ == Elements::Floats && a_.column == 1 && b_.row == 1 && size.k >= lanes) {
    // Dots spare the transposing of b, and leave no lanes idle when n is small. They pay for that
    // by adding up lanes, which is cheap if k is long.
    if (size.m <= kFewRows && size.k >= 8 * size.m) return Method::Dots;
    if (size.n < lanes && size.k >= 8 * size.n) return Method::Dots;
  }
  if (b_.column != 1) return Method::Packed;
  if (elements_ == Elements::Floats && size.m <= kernels_->streamed.most_rows &&
      size.n >= kLeastStreamed) {
    return Method::Streamed;
  }
  if (b_.row == panel_width_ || size.m <= 2 * kTileRows) return Method::InPlace;
  // Vectors that straddle cache lines load slowly, and rows 8 KiB apart evict each other.
  if (b_.row % lanes != 0 || b_.row % 2048 == 0) return Method::Packed;
  // Packing gains little for a shallow b, unless it makes one panel that stays in the first level.
  const bool shallow = size.k <= kInPlaceDepth && size.n > panel_width_;
  return size.m <= (shallow ? 4 * kFewRows : kFewRows) ? Method::InPlace : Method::Packed;
}

GemmSize Gemm::choose_blocks(GemmSize size) const {
  if (method_ == Method::Streamed) {
    return {size.m, even_block(size.n, level1_floats() / 4 / size.m, kLineFloats), size.k};
  }
  // A strip of a stays in the first-level cache while panels of b pass through, even if another
  // thread has half of the core. Dots have no panels.
  int64_t depth = level1_floats() / (method_ == Method::Dots ? 2 : 5) / kTileRows;
  if (method_ == Method::InPlace && b_.row != panel_width_) {
    depth = size.m <= kTileRows ? kStreamedDepth : kInPlaceDepth;
  }
  const int64_t k = even_block(size.k, depth, method_ == Method::Dots ? kLineFloats : 1);
  // A block of b fills three fifths of the second level, through which a and c must pass too.
  const int64_t n = even_block(size.n, level2_floats() * 6 / 10 / k, panel_width_);
  // The packed a lives in the last level. Each of its blocks means packing all of b again.
  const int64_t m = packs_a_ ? even_block(size.m, 4 * level2_floats() / k, kTileRows) : size.m;
  return {m, n, k};
}

int64_t Gemm::packed_a_floats() const {
  return packs_a_ ? round_up(blocks_.m * blocks_.k, kLineFloats) : 0;
}

int64_t Gemm::packed_b_floats() const {
  if (method_ == Method::Dots || method_ == Method::Streamed) return 0;
  return blocks_.k * (method_ == Method::Packed ? blocks_.n : panel_width_);
}

/// Calls `multiply` for strips of at most `height` rows, and reports those that it finishes.
template <class Multiply>
void Gemm::for_strips(const GemmCall& call, const Block& block, int64_t height,
                      const Multiply& multiply) const {
  const bool reports = call.finished && block.depth.end == call.size.k;
  int64_t reported = block.rows.begin;
  for_blocks(block.rows, height, [&](Range strip) {
    multiply(strip);
    if (!reports) return;
    const Range done{reported, strip.end};
    if (done.end == block.rows.end || done.size() * block.columns.size() >= kReportedElements) {
      call.finished(done, block.columns);
      reported = done.end;
    }
  });
}

void Gemm::multiply_in_place(const GemmCall& call, const Block& block) const {
  const KernelsByHeight<DotTile>& kernels =
      method_ == Method::Dots ? kernels_->dot : kernels_->streamed;
  DotTile tile{.b = Matrix{call.b, b_}.from(block.depth.begin, block.columns.begin),
               .columns = block.columns.size(),
               .depth = block.depth.size(),
               .accumulate = call.accumulate || block.depth.begin > 0};
  for_strips(call, block, kernels.most_rows, [&](Range strip) {
    tile.a = Matrix{call.a, a_}.from(strip.begin, block.depth.begin);
    tile.c = call.c.from(strip.begin, block.columns.begin);
    kernels(strip.size(), tile);
  });
}

/// Spreads the fetching of two arrays over so many steps of tiles.
class Gemm::Fetcher {
 public:
  Fetcher(const std::array<std::span<const float>, 2>& arrays, int64_t steps)
      : arrays_(arrays),
        ahead_(arrays[0].data(), std::ssize(arrays[0]) + std::ssize(arrays[1]), steps) {}

  /// For the next tile.
  Ahead* ahead() {
    for (; turn_ < arrays_.size(); ++turn_) {
      if (ahead_.at < reinterpret_cast<const char*>(std::to_address(arrays_[turn_].end())))
        return &ahead_;
      ahead_.at = reinterpret_cast<const char*>(arrays_.back().data());
    }
    return nullptr;
  }

 private:
  const std::array<std::span<const float>, 2>& arrays_;
  Ahead ahead_;
  size_t turn_ = 0;
};

void Gemm::multiply_by_tiles(const GemmCall& call, const Block& block, Fetcher& fetcher) const {
  const int64_t depth = block.depth.size();
  const int64_t columns = block.columns.size();
  const Matrix b = Matrix{call.b, b_}.from(block.depth.begin, block.columns.begin);
  float* const panels = call.scratch + packed_a_floats();
  // Tiles read whole vectors, so a ragged last panel is packed in any case.
  int64_t in_place = method_ == Method::InPlace ? columns : 0;
  if (in_place % kernels_->lanes != 0) in_place -= in_place % panel_width_;
  if (in_place < columns) {
    pack_panels(b.from(0, in_place), depth, columns - in_place, panel_width_, panels);
  }

  const Strides2 a_strides = packs_a_ ? Strides2{1, kTileRows} : a_;
  const auto a_rows = multiples_of(a_strides.row);
  const auto c_rows = multiples_of(call.c.stride);
  const Segment segment{.depth = depth};
  Tile tile{.a_rows = a_rows.data(),
            .a_step = a_strides.column,
            .c_rows = c_rows.data(),
            .segments = {&segment, 1},
            .accumulate = call.accumulate || block.depth.begin > 0};
  if (block.depth.end == call.size.k) tile.companions = call.companions;
  const int64_t height = packs_a_ ? kTileRows : kernels_->for_columns(panel_width_).most_rows;
  for_strips(call, block, height, [&](Range strip) {
    tile.a = packs_a_ ? call.scratch + (strip.begin - block.rows.begin) * depth
                      : Matrix{call.a, a_}.at(strip.begin, block.depth.begin);
    for (int64_t j = 0; j < columns; j += panel_width_) {
      tile.b = j < in_place ? b.at(0, j) : panels + (j - in_place) * depth;
      tile.b_step = j < in_place ? b_.row : panel_width_;
      tile.c = call.c.at(strip.begin, block.columns.begin + j);
      tile.columns = std::min(panel_width_, columns - j);
      tile.ahead = fetcher.ahead();
      kernels_->for_columns(tile.columns, elements_)(strip.size(), tile);
    }
  });
}

void Gemm::operator()(const GemmCall& call) const {
  const int64_t tiles = ceil_div(call.size.m, kMostTileRows) * ceil_div(call.size.n, panel_width_);
  Fetcher fetcher(call.next, tiles * call.size.k);
  for_blocks({0, call.size.m}, blocks_.m, [&](Range rows) {
    for_blocks({0, call.size.k}, blocks_.k, [&](Range depth) {
      if (packs_a_) {
        const Matrix a = Matrix{call.a, a_}.from(rows.begin, depth.begin);
        pack_panels(a.transposed(), depth.size(), rows.size(), kTileRows, call.scratch);
      }
      for_blocks({0, call.size.n}, blocks_.n, [&](Range columns) {
        if (method_ <= Method::Streamed) return multiply_in_place(call, {rows, columns, depth});
        multiply_by_tiles(call, {rows, columns, depth}, fetcher);
      });
    });
  });
}

}  // namespace impel::cpu
