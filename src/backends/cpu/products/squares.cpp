#include "backends/cpu/products/squares.h"

#include <limits>

namespace impel::cpu {

// The input gradient is a convolution too, by the flipped filters.
Squares::Axis::Axis(const ConvAxis& conv, Direction direction)
    : sources(direction == Direction::Forward ? conv.input : conv.output),
      results(direction == Direction::Forward ? conv.output : conv.input),
      padding(direction == Direction::Forward ? conv.padding : conv.kernel - 1 - conv.padding) {}

Squares::Squares(const ConvProblem& problem, Direction direction)
    : images_(problem.batch),
      sources_(direction == Direction::Forward ? problem.in_channels : problem.out_channels),
      results_(direction == Direction::Forward ? problem.out_channels : problem.in_channels),
      down_(problem.axes[1], direction),
      across_(problem.axes[2], direction) {}

void Squares::for_pixel_ranges(Range squares, FunctionRef<void(Range)> visit) const {
  Range pending;
  for (int64_t square = squares.begin; square < squares.end;) {
    const int64_t band = square / across_.squares;
    const int64_t first = square % across_.squares;
    const int64_t count = std::min(squares.end - square, across_.squares - first);
    const int64_t top = band % down_.squares * kSquareSide;
    for (int64_t y = top; y < std::min(top + kSquareSide, down_.results); ++y) {
      const int64_t line = (band / down_.squares * down_.results + y) * across_.results;
      if (const int64_t begin = line + first * kSquareSide; begin != pending.end) {
        if (pending.size() > 0) visit(pending);
        pending.begin = begin;
      }
      pending.end = line + std::min((first + count) * kSquareSide, across_.results);
    }
    square += count;
  }
  if (pending.size() > 0) visit(pending);
}

SquareGrid::SquareGrid(int64_t squares, int64_t panels, int64_t panel_width, double filter_cost,
                       int threads) {
  double least = std::numeric_limits<double>::infinity();
  for (int64_t parts = 1; parts <= std::min<int64_t>(threads, panels); ++parts) {
    const int64_t others = std::min(threads / parts, squares);
    const double rows = ceil_div(squares, others);
    const double columns = ceil_div(panels, parts) * panel_width;
    if (const double cost = (rows + filter_cost) * columns + kTransformCost * rows; cost < least) {
      least = cost;
      panel_parts = parts;
      square_parts = others;
    }
  }
}

}  // namespace impel::cpu
