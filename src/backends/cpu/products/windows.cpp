#include "backends/cpu/products/windows.h"

#include <numeric>

namespace impel::cpu {
namespace {

WindowAxis window_axis(const ConvAxis& conv, Direction direction) {
  if (direction == Direction::Forward) {
    return {.conv = conv,
            .results = conv.output,
            .sources = conv.input,
            .source_step = conv.stride,
            .tap_source_step = conv.dilation};
  }
  // Inputs a stride apart meet the same taps. Those are taken last first, so that sources ascend.
  const int64_t common = std::gcd(conv.stride, conv.dilation);
  return {.conv = conv,
          .results = conv.input,
          .sources = conv.output,
          .result_step = conv.stride,
          .tap_step = -conv.stride / common,
          .tap_source_step = conv.dilation / common};
}

/// The taps that result position `phase` would meet if the source had no ends.
Run unbounded_run(const WindowAxis& axis, Direction direction, int64_t phase) {
  const ConvAxis& conv = axis.conv;
  if (direction == Direction::Forward) return {phase, 1, 0, conv.kernel, -conv.padding};
  for (int64_t tap = conv.kernel - 1; tap >= 0; --tap) {
    const int64_t reach = phase + conv.padding - tap * conv.dilation;
    if (reach % conv.stride == 0) {
      return {phase, 1, tap, tap / -axis.tap_step + 1, reach / conv.stride};
    }
  }
  return {phase, 1};
}

/// Drops the taps that fall off either end of the source.
Run within_source(const WindowAxis& axis, Run run) {
  const int64_t step = axis.tap_source_step;
  if (run.source >= 0 && run.source + (run.taps - 1) * step < axis.sources) return run;
  const int64_t begin = ceil_div(std::max<int64_t>(-run.source, 0), step);
  const int64_t end =
      std::min(run.taps, ceil_div(std::max<int64_t>(axis.sources - run.source, 0), step));
  if (begin >= end) return {run.first, run.count};
  return {run.first, run.count, run.first_tap + begin * axis.tap_step, end - begin,
          run.source + begin * step};
}

/// Returns the end of the runs that it wrote.
Run* append_runs(const WindowAxis& axis, Run position, Run* end) {
  const Run* const begin = end;
  for (; position.first < axis.results; position.first += axis.result_step) {
    const Run run = within_source(axis, position);
    if (end != begin && end[-1].first_tap == run.first_tap && end[-1].taps == run.taps) {
      ++end[-1].count;
    } else {
      *end++ = run;
    }
    position.source += axis.source_step;
  }
  return end;
}

/// The part of `run` whose positions lie in `range`.
Run clipped(const WindowAxis& axis, Run run, Range range) {
  if (range.size() == axis.results) return run;
  const auto positions_below = [&](int64_t limit) {
    return std::min(run.count, ceil_div(std::max<int64_t>(limit - run.first, 0), axis.result_step));
  };
  const int64_t skipped = positions_below(range.begin);
  return {run.first + skipped * axis.result_step, positions_below(range.end) - skipped,
          run.first_tap, run.taps, run.source + skipped * axis.source_step};
}

/// Fills in the axes of `region` from `index` on, in every way.
void visit_regions(const Windows& windows, const PixelBlock& block, int index, Region& region,
                   FunctionRef<void(const Region&)> visit) {
  if (index == kPixelAxes) return visit(region);
  for (const Run& run : windows.axis(index).runs) {
    region[index] = clipped(windows.axis(index), run, block.box[index]);
    if (region[index].count > 0) visit_regions(windows, block, index + 1, region, visit);
  }
}

}  // namespace

Windows::Windows(const ConvProblem& problem, Direction direction) : direction_(direction) {
  axes_[0] = window_axis({.input = problem.batch, .output = problem.batch}, direction);
  for (int i = 1; i < kPixelAxes; ++i) axes_[i] = window_axis(problem.axes[i - 1], direction);
}

int64_t Windows::pixels() const {
  return axes_[0].results * axes_[1].results * axes_[2].results * axes_[3].results;
}

int64_t Windows::taps() const {
  return axes_[1].conv.kernel * axes_[2].conv.kernel * axes_[3].conv.kernel;
}

int64_t Windows::most_runs() const {
  int64_t runs = 0;
  for (const WindowAxis& axis : axes_) {
    // In each phase, a run ends only where a tap enters the source or leaves it.
    runs += std::min(axis.results, axis.result_step * (2 * axis.conv.kernel + 1));
  }
  return runs;
}

void Windows::find_runs(Run* storage) {
  for (WindowAxis& axis : axes_) {
    Run* const begin = storage;
    for (int64_t phase = 0; phase < std::min(axis.result_step, axis.results); ++phase) {
      storage = append_runs(axis, unbounded_run(axis, direction_, phase), storage);
    }
    axis.runs = {begin, storage};
  }
}

void Windows::for_pixel_blocks(int64_t part, int64_t parts, int64_t most_pixels,
                               FunctionRef<void(const PixelBlock&)> visit) const {
  // Blocks are made of whole images if those are small enough and share out evenly, to within a
  // sixteenth. Otherwise they are made of whole planes, of whole lines, or at last of pixels.
  int cut = 0;
  int64_t slices = axes_[0].results;
  const auto shares_evenly = [&] { return round_up(slices, parts) - slices <= slices / 16; };
  while (cut + 1 < kPixelAxes && (pixels() / slices > most_pixels || !shares_evenly())) {
    slices *= axes_[++cut].results;
  }
  const int64_t slice_pixels = pixels() / slices;
  const int64_t extent = axes_[cut].results;

  const Range share = part_of(slices, part, parts);
  for (int64_t begin = share.begin; begin < share.end;) {
    const int64_t left = std::min(share.end - begin, extent - begin % extent);
    const int64_t count = even_block(left, most_pixels / slice_pixels);
    PixelBlock block{.pixels = {begin * slice_pixels, (begin + count) * slice_pixels}};
    for (int i = cut + 1; i < kPixelAxes; ++i) block.box[i] = {0, axes_[i].results};
    int64_t rest = begin;
    for (int i = cut; i >= 0; rest /= axes_[i--].results) {
      const int64_t position = rest % axes_[i].results;
      block.box[i] = {position, position + (i == cut ? count : 1)};
    }
    visit(block);
    begin += count;
  }
}

void Windows::for_regions(const PixelBlock& block, FunctionRef<void(const Region&)> visit) const {
  Region region;
  visit_regions(*this, block, 0, region, visit);
}

}  // namespace impel::cpu
