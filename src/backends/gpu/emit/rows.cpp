// Reduce and row kernels. A group takes a few rows, each with some lanes that go along it and then
// combine their totals. A row kernel goes along again for each stage, computing afresh what it
// needs. Long rows of a reduce kernel are cut into parts, which a second kernel combines.
#include <algorithm>
#include <bit>

#include "backends/gpu/emit/expressions.h"
#include "backends/gpu/emit/region_writer.h"
#include "base/arithmetic.h"
#include "ir/build.h"

namespace impel::gpu {
namespace {

using ir::Instruction;

// What one lane adds up in a reduce kernel, which bounds the rounding and spreads the work.
constexpr int64_t kTermsPerLane = 64;
constexpr int64_t kMostParts = 1 << 14;

int64_t power_of_two_above(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

struct Geometry {
  int64_t rows;
  int64_t length;
  bool contiguous;  // Whether a row's elements are neighbours, or else those of successive rows.
  int64_t parts = 1;

  [[nodiscard]] int64_t lanes() const {
    // Otherwise at least 32 rows go side by side, if there are as many, to coalesce.
    const int64_t abreast = contiguous ? 1 : std::min<int64_t>(32, power_of_two_above(rows));
    return std::min(power_of_two_above(ceil_div(length, 4)), kGroupThreads / abreast);
  }
};

class RowsWriter {
 public:
  RowsWriter(const Launch& launch, const Geometry& geometry)
      : launch_(launch),
        region_(ir::region_of(launch.attrs)),
        geometry_(geometry),
        out_(launch),
        values_(out_, launch, [this](const ir::Layout& layout, bool per_row) {
          return offset(layout, per_row);
        }) {
    const int64_t lanes = geometry.lanes();
    const int64_t abreast = kGroupThreads / lanes;
    out_.let("rows", geometry.rows);
    out_.let("row_length", geometry.length);
    out_.let("parts", geometry.parts);
    out_.let("lanes", lanes);
    out_.let("lane_step", geometry.contiguous ? 1 : abreast);
    out_.let("row_step", geometry.contiguous ? lanes : 1);
    out_.set_groups(ceil_div(geometry.rows, abreast) * geometry.parts);
    // Threads beyond the last row have no elements, but must reach the barriers.
    out_.add(R"(const int lane = THREAD / lane_step % lanes;
const int leader = THREAD - lane * lane_step;
const I abreast = THREADS / lanes;
const I own_row = GROUP / parts * abreast + THREAD / row_step % abreast;
const I row = own_row < rows ? own_row : rows - 1;
const I part = GROUP % parts;
const I first = part * lanes + lane;
const I end = own_row < rows ? row_length : 0;
const int leads = lane == 0 && own_row < rows;
)");
  }

  // The whole region, in one kernel.
  KernelCode whole() && {
    load_rows();
    const bool again = region_.kind == ir::Region::Kind::Row;
    for (auto stage = next_stage(); !stage.empty(); stage = next_stage()) {
      fold(
          stage, [&](int position) { return values_.value(region_.body[position].args[0]); },
          !again);
      compute_rows();
    }
    if (again) for_each_element([&] { values_.store(false); });
    values_.store(true, "leads");
    return std::move(out_).finish();
  }

  KernelCode to_parts() && {
    const std::vector<int> stage = next_stage();
    declare_parts(stage, geometry_.parts);
    fold(stage, [&](int position) { return values_.value(region_.body[position].args[0]); }, true);
    for (const int position : stage) {
      out_.line("if (leads) part{0}[part * rows + row] = v{0};", position);
    }
    return std::move(out_).finish();
  }

  KernelCode from_parts() && {
    load_rows();
    const std::vector<int> stage = next_stage();
    declare_parts(stage, geometry_.length);
    const auto read_part = [&](int position) {
      out_.line("const {1} term{0} = part{0}[at * rows + row];", position, type_of(position));
      return fmt::format("term{}", position);
    };
    fold(stage, read_part, false);
    values_.store(true, "leads");
    return std::move(out_).finish();
  }

 private:
  [[nodiscard]] std::string_view type_of(int position) const {
    return value_type(region_.body[position].dtype);
  }

  std::string offset(const ir::Layout& layout, bool per_row) {
    Axes kept = ir::axes_between(0, region_.domain.rank());
    std::erase_if(kept, [&](int axis) { return std::ranges::count(region_.reduced, axis) != 0; });
    std::string distance = out_.offset(layout.permuted(kept), "row");
    if (!per_row) distance += " + " + out_.offset(layout.permuted(region_.reduced), "at");
    return distance;
  }

  void declare_parts(const std::vector<int>& stage, int64_t parts) {
    int64_t byte_offset = 0;
    for (const int position : stage) {
      out_.pointer(fmt::format("part{}", position), type_of(position), launch_.workspace,
                   byte_offset);
      byte_offset += parts * geometry_.rows * size_of(DType::I64);
    }
  }

  // Before any barrier, since a row's output may overwrite what its other lanes read.
  void load_rows() {
    for (int i = 0; i < std::ssize(region_.body); ++i) {
      if (region_.body[i].per_row && region_.body[i].kind == Instruction::Kind::Load)
        values_.value(i);
    }
    compute_rows();
  }

  // Whether each instruction needs no reduction that is yet to be made, its own aside.
  [[nodiscard]] std::vector<bool> ready() const {
    std::vector<bool> is_ready(region_.body.size(), true);
    for (size_t i = 0; i < is_ready.size(); ++i) {
      if (region_.body[i].kind == Instruction::Kind::Load) continue;
      is_ready[i] = std::ranges::all_of(region_.body[i].args, [&](int arg) {
        return region_.body[arg].kind == Instruction::Kind::Reduce ? values_.is_defined(arg)
                                                                   : bool{is_ready[arg]};
      });
    }
    return is_ready;
  }

  [[nodiscard]] std::vector<int> next_stage() const {
    const std::vector<bool> is_ready = ready();
    std::vector<int> stage;
    for (int i = 0; i < std::ssize(is_ready); ++i) {
      const bool reduces = region_.body[i].kind == Instruction::Kind::Reduce;
      if (reduces && is_ready[i] && !values_.is_defined(i)) stage.push_back(i);
    }
    return stage;
  }

  // Outside the loops, where later ones can see them.
  void compute_rows() {
    const std::vector<bool> is_ready = ready();
    for (int i = 0; i < std::ssize(is_ready); ++i) {
      const Instruction& line = region_.body[i];
      if (line.per_row && line.kind == Instruction::Kind::Map && is_ready[i]) values_.value(i);
    }
  }

  template <class Body>
  void for_each_element(const Body& body) {
    out_.add("for (I at = first; at < end; at += lanes * parts) {\n");
    body();
    out_.add("}\n");
    values_.forget_elements();
  }

  void combine(int position, const std::string& term) {
    const Instruction& line = region_.body[position];
    const std::string total = fmt::format("v{}", position);
    out_.line("{} = {};", total, apply(line.fn, std::array{total, term}, line.dtype, line.dtype));
  }

  template <class Term>
  void fold(const std::vector<int>& stage, const Term& term, bool stores) {
    for (const int position : stage) {
      const Instruction& line = region_.body[position];
      out_.line("{} v{} = {};", type_of(position), position,
                out_.constant(identity_of(line.fn, line.dtype), line.dtype));
    }
    for_each_element([&] {
      for (const int position : stage) combine(position, term(position));
      if (stores) values_.store(false);
    });
    share_totals(stage);
    for (const int position : stage) values_.define(position, fmt::format("v{}", position));
  }

  // Sixteen lanes gather the others' totals, and then every lane combines those in the same order.
  void share_totals(const std::vector<int>& stage) {
    for (const int position : stage) {
      out_.line("SHARED {1} totals{0}[THREADS];\ntotals{0}[THREAD] = v{0};", position,
                type_of(position));
    }
    const auto gather = [&](int position, std::string_view lanes) {
      out_.line("for ({}) {{", lanes);
      out_.line("const {1} other = totals{0}[leader + i * lane_step];", position,
                type_of(position));
      combine(position, "other");
      out_.add("}\n");
    };
    out_.add("BARRIER();\nif (lane < 16) {\n");
    for (const int position : stage) {
      gather(position, "int i = lane + 16; i < lanes; i += 16");
      out_.line("totals{0}[THREAD] = v{0};", position);
    }
    out_.add("}\nBARRIER();\n");
    for (const int position : stage) {
      out_.line("v{0} = totals{0}[leader];", position);
      gather(position, "int i = 1; i < lanes && i < 16; ++i");
    }
  }

  const Launch& launch_;
  const ir::Region& region_;
  Geometry geometry_;
  Writer out_;
  RegionWriter values_;
};

}  // namespace

Emitted emit_rows(const Launch& launch) {
  const ir::Region& region = ir::region_of(launch.attrs);
  const int64_t length = ir::count_over(region.domain, region.reduced);
  Geometry geometry{.rows = region.domain.elements() / length,
                    .length = length,
                    .contiguous = region.reduced.back() == region.domain.rank() - 1};
  if (region.kind == ir::Region::Kind::Reduce) {
    geometry.parts = std::min(ceil_div(length, geometry.lanes() * kTermsPerLane), kMostParts);
  }
  if (geometry.parts == 1) return {{RowsWriter(launch, geometry).whole()}};

  const int64_t reductions =
      std::ranges::count(region.body, Instruction::Kind::Reduce, &Instruction::kind);
  return {{RowsWriter(launch, geometry).to_parts(),
           RowsWriter(launch, {geometry.rows, geometry.parts, false}).from_parts()},
          reductions * geometry.parts * geometry.rows * size_of(DType::I64)};
}

}  // namespace impel::gpu
