// Attention that never stores its scores. A group takes 64 queries of one head and goes through the
// keys, 64 at a time; for the gradients of keys and values it is the other way round. So each sum
// has one owner and one order. Depth beyond 128 is shared among groups, which each make the scores.
//
// Kernels know the batch entry as `b`, the head as `h` and its keys' as `g`, a query as `i` and a
// key as `j`.
#include <algorithm>

#include "backends/gpu/emit/expressions.h"
#include "backends/gpu/emit/regions.h"
#include "backends/gpu/emit/tiles.h"
#include "base/arithmetic.h"

namespace impel::gpu {
namespace {

using Kind = ir::Instruction::Kind;

constexpr int kAbsent = ir::AttentionAttrs::kAbsent;

// A mask is added, as in PyTorch, so it does not hide a NaN.
constexpr std::string_view kScore = R"(score = times(scores[r][c], scale);
if (has_bias) score += bias[b * bias_by0 + h * bias_by1 + i * bias_by2 + j * bias_by3];
if (has_mask && !mask[b * mask_by0 + h * mask_by1 + i * mask_by2 + j * mask_by3]) score -= INF;
)";

// What dropout multiplies a weight by.
constexpr std::string_view kKept =
    "(!has_draws ? 1 : random_uniform(key, counter + ((u64)line + (u64)b * other_lines) * keys + j)"
    " < dropout ? 0 : boost)";

// One of the two axes of the scores.
struct Side {
  const char* index;
  const char* first;  // Of the tile.
  const char* end;    // Of what may be read: padding may hold anything.
  const char* size;
  const char* head;
};

constexpr Side kQueries{"i", "first_query", "queries", "queries", "h"};
constexpr Side kKeys{"j", "first_key", "valid_keys", "keys", "g"};

// [batch, sequence, heads, depth]
struct Array {
  std::string name;
  DType dtype;
  Side side;
  std::string depth;

  [[nodiscard]] std::string at(std::string_view position, std::string_view channel) const {
    return fmt::format("{0}[b * {0}_by0 + {1} * {0}_by1 + {2} * {0}_by2 + {3} * {0}_by3]", name,
                       position, side.head, channel);
  }
};

void declare_strided(Writer& out, const std::string& name, const Operand& operand) {
  out.pointer(name, operand);
  for (int axis = 0; axis < 4; ++axis) {
    out.let(fmt::format("{}_by{}", name, axis), operand.layout.strides[axis]);
  }
}

class AttentionWriter {
 public:
  // A group owns a tile of `rows`, and of results that are at most `depth` deep.
  AttentionWriter(const Launch& launch, const Side& rows, int64_t depth)
      : launch_(launch),
        options_(std::get<ir::AttentionAttrs>(launch.attrs)),
        by_query_(&rows == &kQueries),
        rows_(rows),
        columns_(by_query_ ? kKeys : kQueries),
        blocks_(depth > kBlock ? 2 : 1),
        out_(launch),
        q_(declare("q", launch.inputs[0], kQueries)),
        k_(declare("k", launch.inputs[1], kKeys)),
        v_(declare("v", launch.inputs[2], kKeys)) {
    declare_options();
    find_tile(ceil_div(depth, kBlock * blocks_));
    declare_tiles(out_, 1, blocks_);
    out_.share("float weights[64][65]");
  }

  // The running maximum is shared at every tile, and the running total only at the end. A NaN takes
  // no part in the maximum, and spoils the total.
  KernelCode forward() && {
    const Array y = declare("y", launch_.outputs[0], kQueries);
    out_.pointer("logs", launch_.outputs[1]);
    declare_sums(out_, "sums", 1, blocks_);
    out_.add(R"(float largest[4], total[4], own[4];
UNROLL for (int r = 0; r < 4; ++r) largest[r] = -INF, total[r] = 0;
)");
    open_key_tiles();
    dot("scores", q_, k_);
    out_.add("UNROLL for (int r = 0; r < 4; ++r) own[r] = largest[r];\n");
    for_each_score(fmt::format(R"(float score = -INF;
if (visible) {{
{}}}
scores[r][c] = score;
if (score > own[r]) own[r] = score;)",
                               kScore));
    gather_rows("own", "MOST(own[r], other)");
    out_.line(R"(UNROLL for (int r = 0; r < 4; ++r) {{
  const float origin = own[r] == -INF ? 0 : own[r];
  const float shrink = exp(largest[r] - origin);
  largest[r] = own[r];
  own[r] = origin;
  total[r] *= shrink;
  UNROLL for (int c = 0; c < {}; ++c) sums[r][c] *= shrink;
}})",
              4 * blocks_);
    for_each_score(fmt::format(R"(const float weight = exp(scores[r][c] - own[r]);
total[r] += weight;
scores[r][c] = weight * {};)",
                               kKept));
    weigh("sums", "scores", v_);
    close_key_tiles();

    gather_rows("total", "total[r] + other");
    store(y, "total[r] == 0 ? 0 : sums[r][c] / total[r]");
    out_.add(R"(UNROLL for (int r = 0; r < 4; ++r) {
  const I i = first_query + TILE_ROW(r);
  if (i < queries && first_channel == 0 && THREAD % 16 == 0) {
    logs[(b * heads + h) * queries + i] = largest[r] + log(total[r]);
  }
}
)");
    return std::move(out_).finish();
  }

  KernelCode query_gradient(const Operand& means) && {
    const Array dy = declare_backward(means);
    declare_sums(out_, "sums", 1, blocks_);
    open_key_tiles();
    differentiate(dy);
    weigh("sums", "pulls", k_);
    close_key_tiles();
    store(declare("dq", launch_.outputs[0], kQueries), "sums[r][c]");
    return std::move(out_).finish();
  }

  KernelCode key_gradients(const Operand& means) && {
    const Array dy = declare_backward(means);
    declare_sums(out_, "key_sums", 1, blocks_);
    declare_sums(out_, "value_sums", 1, blocks_);
    out_.add(R"(const I begin = causal ? MOST(first_key - shift, 0) : 0;
const I tiles_each = first_key < valid_keys && begin < queries ? (queries - begin + 63) / 64 : 1;
I turn = 0;
do {
const I h = g * sharers + turn / tiles_each, first_query = begin + turn % tiles_each * 64;
)");
    differentiate(dy);
    weigh("value_sums", "scores", dy);
    weigh("key_sums", "pulls", q_);
    out_.add("} while (++turn < sharers * tiles_each);\n");
    store(declare("dk", launch_.outputs[1], kKeys), "j < valid_keys ? key_sums[r][c] : 0");
    store(declare("dv", launch_.outputs[2], kKeys), "j < valid_keys ? value_sums[r][c] : 0");
    return std::move(out_).finish();
  }

 private:
  Array declare(const std::string& name, const Operand& operand, const Side& side) {
    declare_strided(out_, name, operand);
    return {name, operand.dtype, side, out_.size(operand.shape()[3])};
  }

  Array declare_backward(const Operand& means) {
    out_.pointer("logs", launch_.inputs.end()[-2]);
    out_.pointer("means", means);
    return declare("dy", launch_.inputs.back(), kQueries);
  }

  void declare_options() {
    const std::vector<Operand>& in = launch_.inputs;
    out_.let("queries", in[0].shape()[1]);
    out_.let("keys", in[1].shape()[1]);
    out_.let("heads", in[0].shape()[2]);
    out_.let("sharers", in[0].shape()[2] / in[1].shape()[2]);
    out_.let("other_lines", options_.other_heads * in[0].shape()[1]);
    out_.let("causal", options_.causal ? 1 : 0);
    out_.let("from_end", options_.from_end ? 1 : 0);
    out_.line("const float scale = {};", real(options_.scale));
    declare_strided(out_, "bias", option("bias", options_.bias, DType::F32));
    declare_strided(out_, "mask", option("mask", options_.mask, DType::Bool));
    out_.pointer("lengths", option("lengths", options_.lengths, DType::I32));
    out_.pointer("draws", option("draws", options_.random, DType::I64));
    out_.add("const u64 key = has_draws ? draws[0] : 0, counter = has_draws ? draws[1] : 0;\n");
    const double dropout = options_.dropout;
    out_.line("const float dropout = {};", real(dropout));
    out_.line("const float boost = {};", real(dropout < 1 ? 1 / (1 - dropout) : 0));
  }

  // One that is absent still has a pointer, so that small launches share a kernel with any options.
  Operand option(std::string_view name, int input, DType dtype) {
    out_.let(fmt::format("has_{}", name), input == kAbsent ? 0 : 1);
    if (input != kAbsent) return launch_.inputs[input];
    return {.dtype = dtype,
            .layout = ir::Layout::dense({1, 1, 1, 1}),
            .buffer = launch_.inputs[0].buffer};
  }

  std::string real(double value) { return out_.constant(Number::from_real(value), DType::F32); }

  // The last queries see the most keys, so they start first.
  void find_tile(int64_t slices) {
    const Shape& owned = launch_.inputs[by_query_ ? 0 : 1].shape();
    const int64_t tiles = ceil_div(owned[1], kBlock);
    out_.let("slices", slices);
    out_.let("tiles", tiles);
    out_.let("own_heads", owned[2]);
    out_.set_groups(owned[0] * owned[2] * tiles * slices);
    out_.line(R"(const I first_channel = group % slices * {}, tile = group / slices % tiles;
const I {} = group / slices / tiles % own_heads, b = group / slices / tiles / own_heads;
const I {};
const I valid_keys = has_lengths ? LEAST(MOST(lengths[b], 0), keys) : keys;
const I shift = from_end ? valid_keys - queries : 0;)",
              kBlock * blocks_, rows_.head,
              by_query_ ? "first_query = (tiles - 1 - tile) * 64, g = h / sharers"
                        : "first_key = tile * 64");
  }

  void open_key_tiles() {
    out_.add(R"(const I seen = causal ? LEAST(first_query + 64 + shift, valid_keys) : valid_keys;
I first_key = 0;
do {
)");
  }

  void close_key_tiles() { out_.add("first_key += 64;\n} while (first_key < seen);\n"); }

  // The tile of dot products along the depth.
  void dot(std::string_view name, const Array& of_queries, const Array& of_keys) {
    const auto factor = [](const Array& x) {
      return Factor{x.dtype, "element = " + x.at("wide", "deep") + ";", "1", x.side.first,
                    x.side.end};
    };
    declare_sums(out_, name, 1, 1);
    multiply(out_, name, factor(by_query_ ? of_queries : of_keys),
             factor(by_query_ ? of_keys : of_queries), "0", of_queries.depth);
  }

  // Adds a tile of weights times the vectors of its columns.
  void weigh(std::string_view sums, std::string_view tile, const Array& x) {
    out_.line(R"(UNROLL for (int r = 0; r < 4; ++r) UNROLL for (int c = 0; c < 4; ++c) {{
  weights[TILE_COLUMN(c)][TILE_ROW(r)] = {}[r][c];
}}
BARRIER();)",
              tile);
    const std::string load_weight =
        fmt::format("element = weights[deep - {}][wide];", columns_.first);
    multiply(out_, sums, {DType::F32, load_weight, "0", "0", "64"},
             {x.dtype, "element = " + x.at("deep", "wide") + ";", "0", "first_channel", x.depth,
              blocks_},
             columns_.first, fmt::format("LEAST({} + 64, {})", columns_.first, columns_.end));
  }

  void for_each_score(std::string_view body) {
    out_.line(R"(UNROLL for (int r = 0; r < 4; ++r) UNROLL for (int c = 0; c < 4; ++c) {{
const I {} = {} + TILE_ROW(r), {} = {} + TILE_COLUMN(c);
const I line = (b * heads + h) * queries + i;
const int visible = i < queries && j < valid_keys && (!causal || j <= i + shift);
{}
}})",
              rows_.index, rows_.first, columns_.index, columns_.first, body);
  }

  // Combines the sixteen threads' values for each row, through memory that is idle between
  // products.
  void gather_rows(std::string_view name, std::string_view combined) {
    out_.line(R"(UNROLL for (int r = 0; r < 4; ++r) a_tile[THREAD % 16][THREAD / 16].e[r] = {0}[r];
BARRIER();
for (int t = 0; t < 16; ++t) {{
  const float_x4 others = a_tile[t][THREAD / 16];
  UNROLL for (int r = 0; r < 4; ++r) {{
    const float other = others.e[r];
    {0}[r] = t == 0 ? other : {1};
  }}
}})",
              name, combined);
  }

  // Leaves the weights in `scores`, and the gradients of the dot products in `pulls`.
  void differentiate(const Array& dy) {
    dot("scores", q_, k_);
    dot("pulls", dy, v_);
    for_each_score(fmt::format(R"(float weight = 0, slope = 0;
if (visible && logs[line] != -INF) {{
float {}const float kept = {};
weight = exp(score - logs[line]);
slope = weight * (pulls[r][c] * kept - means[line]) * scale;
weight *= kept;
}}
scores[r][c] = weight;
pulls[r][c] = slope;)",
                               kScore, kKept));
  }

  void store(const Array& y, std::string_view value) {
    out_.line(R"(UNROLL for (int r = 0; r < 4; ++r) UNROLL for (int c = 0; c < {0}; ++c) {{
  const I {1} = {2} + TILE_ROW(r), channel = first_channel + TILE_COLUMN(c);
  if ({1} < {3} && channel < {4}) {5} = {6};
}})",
              4 * blocks_, rows_.index, rows_.first, rows_.size, y.depth,
              y.at(rows_.index, "channel"), narrowed(rounded(value, y.dtype), y.dtype));
  }

  const Launch& launch_;
  const ir::AttentionAttrs& options_;
  bool by_query_;
  Side rows_;
  Side columns_;
  int blocks_;
  Writer out_;
  Array q_;
  Array k_;
  Array v_;
};

// The mean gradient of each query's weights, which is the dot product of its result and gradient.
KernelCode mean_gradients(const Launch& launch, const Operand& means) {
  const Operand& y = launch.inputs.end()[-3];
  const Shape& shape = y.shape();
  Draft draft(Shape{shape[0], shape[2], shape[1], shape[3]});
  draft.region.kind = ir::Region::Kind::Reduce;
  draft.region.reduced = {3};
  const auto load = [&](Operand x) {
    x.layout = x.layout.permuted({0, 2, 1, 3});
    return draft.map(ir::Fn::Cast, DType::F32, {draft.load(x)});
  };
  const int product = draft.map(ir::Fn::Mul, DType::F32, {load(y), load(launch.inputs.back())});
  draft.store(draft.append({Kind::Reduce, DType::F32, true, ir::Fn::Add, {product}}), means);
  return reduce_uncut(std::move(draft).finish());
}

}  // namespace

Emitted emit_attention(const Launch& launch) {
  return {{AttentionWriter(launch, kQueries, launch.inputs[2].shape()[3]).forward()}};
}

Emitted emit_attention_grad(const Launch& launch) {
  const int64_t depth = launch.inputs[0].shape()[3];
  const int64_t deepest = std::max(depth, launch.inputs[2].shape()[3]);
  int64_t bytes = 0;
  const Operand means = scratch(launch, {DType::F32, launch.inputs.end()[-2].shape()}, bytes);
  return {{mean_gradients(launch, means),
           AttentionWriter(launch, kQueries, depth).query_gradient(means),
           AttentionWriter(launch, kKeys, deepest).key_gradients(means)},
          bytes};
}

}  // namespace impel::gpu
