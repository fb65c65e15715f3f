// Shares a fused launch's tiles among threads.
#include "backends/cpu/epilogues.h"
#include "backends/cpu/product_launches.h"
#include "backends/cpu/tiles/reduce.h"
#include "backends/cpu/tiles/sweep.h"
#include "backends/cpu/tiles/translate.h"
#include "base/arithmetic.h"
#include "ir/build.h"
#include "ir/region.h"

namespace impel::cpu {
namespace {

Kernel prepare_map(const std::vector<Step>& steps, int64_t elements, int most_threads) {
  const int threads = threads_worth(cycles_of(steps, elements), most_threads);
  Sweep sweep(steps, elements);
  const int64_t scratch = sweep.program().scratch_bytes();
  return {threads * scratch, [=, sweep = std::move(sweep)](Buffers buffers, std::byte* workspace) {
            parallel(threads, [&](Worker worker) {
              sweep.run_share({buffers, workspace + worker.index * scratch}, worker);
            });
          }};
}

// A tile is whole rows, so that their totals are at hand for the steps that follow.
Kernel prepare_rows(const std::vector<Step>& steps, const ir::Region& region, int most_threads) {
  const int64_t columns = ir::count_over(region.domain, region.reduced);
  const int64_t rows = region.domain.elements() / columns;
  const int64_t height = std::clamp<int64_t>(kTileElements / columns, 1, rows);
  const int64_t tiles = ceil_div(rows, height);
  const int threads = threads_worth(cycles_of(steps, rows * columns),
                                    static_cast<int>(std::min<int64_t>(most_threads, tiles)));
  TileProgram program(steps, height * columns, height);
  const int64_t scratch = program.scratch_bytes();
  return {threads * scratch,
          [=, program = std::move(program)](Buffers buffers, std::byte* workspace) {
            parallel(threads, [&](Worker worker) {
              const TileProgram::Context context{buffers, workspace + worker.index * scratch};
              program.start(context);
              const Range mine = worker.share(tiles);
              for (int64_t row = mine.begin * height; row < mine.end * height; row += height) {
                program.run(context, {row * columns, std::min(height, rows - row), columns, row});
              }
            });
          }};
}

Kernel prepare_epilogue(const std::vector<Step>& steps, const Launch& launch,
                        const ir::Region::Product& head, int threads) {
  Sweep sweep(steps, head.type.shape.elements(), false);
  const EpilogueHints hints(launch, steps);
  const Product product = product_for(head.op, head.attrs, launch, threads, !hints.has_ending());
  const int64_t width = head.type.shape[-1];
  const int64_t scratch = sweep.program().scratch_bytes();
  const int64_t bytes = threads * scratch + product.workspace_bytes;
  return {bytes,
          [=, &launch, output = head.output, sweep = std::move(sweep)](Buffers buffers,
                                                                       std::byte* workspace) {
            const auto context_of = [&](int worker) {
              return TileProgram::Context{buffers, workspace + worker * scratch};
            };
            for (int worker = 0; worker < threads; ++worker)
              sweep.program().start(context_of(worker));
            const auto finish_block = [&](int worker, Range rows, Range columns) {
              if (columns.size() == width) {
                return sweep.run(context_of(worker), {rows.begin * width, rows.end * width});
              }
              for (int64_t row = rows.begin; row < rows.end; ++row) {
                sweep.run(context_of(worker),
                          {row * width + columns.begin, row * width + columns.end});
              }
            };
            Resources resources{threads, workspace + threads * scratch};
            EpilogueHints::Storage storage;
            hints.add_to(resources, buffers, storage);
            product.run(buffers, data_of<float>(launch.outputs[output], buffers), finish_block,
                        resources);
          },
          product.packed, product.share_of_flops};
}

}  // namespace

Kernel prepare_fused(const Launch& launch, int threads) {
  const ir::Region& region = ir::region_of(launch.attrs);
  if (region.kind == ir::Region::Kind::Reduce) return prepare_reduce(launch, threads);
  const std::vector<Step> steps = translate(launch, {});
  if (region.kind == ir::Region::Kind::Row) return prepare_rows(steps, region, threads);
  if (region.product) return prepare_epilogue(steps, launch, *region.product, threads);
  return prepare_map(steps, region.domain.elements(), threads);
}

}  // namespace impel::cpu
