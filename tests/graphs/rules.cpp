// The ops that random graphs are made of.
#include <cmath>
#include <numeric>

#include "base/format.h"
#include "graphs/random_graph.h"
#include "support/inputs.h"

namespace impel::test {
namespace {

struct Formula {
  const char* text;
  Effect effect;
  Tensor (*op)(Args);
};

constexpr Formula kUnaries[] = {
    {"-{}", Effect::Moves, [](Args x) { return -x[0]; }},
    {"stop_gradient({})", Effect::Moves, [](Args x) { return stop_gradient(x[0]); }},
    {"{} * 1 + 0", Effect::Moves, [](Args x) { return x[0] * 1 + 0; }},
    {"{} * 0.7 + 0.3", Effect::Rounds, [](Args x) { return x[0] * 0.7 + 0.3; }},
    {"(1 - {}) / 3", Effect::Rounds, [](Args x) { return (1 - x[0]) / 3; }},
    {"tanh({})", Effect::Rounds, [](Args x) { return tanh(x[0]); }},
    {"sigmoid({})", Effect::Rounds, [](Args x) { return sigmoid(x[0]); }},
    {"sin({})", Effect::Rounds, [](Args x) { return sin(x[0]); }},
    {"exp({} / 2)", Effect::Rounds, [](Args x) { return exp(x[0] / 2); }},
    {"gelu({})", Effect::Rounds, [](Args x) { return gelu(x[0]); }},
    {"silu({})", Effect::Rounds, [](Args x) { return silu(x[0]); }},
    {"log1p(square({}))", Effect::Rounds, [](Args x) { return log1p(square(x[0])); }},
    {"rsqrt(pow({}, 2) + 1)", Effect::Rounds, [](Args x) { return rsqrt(pow(x[0], 2) + 1); }},
    {"relu({})", Effect::Selects, [](Args x) { return relu(x[0]); }},
    {"abs({})", Effect::Selects, [](Args x) { return abs(x[0]); }},
    {"clamp({}, -0.75, 0.5)", Effect::Selects, [](Args x) { return clamp(x[0], -0.75, 0.5); }},
};

constexpr Formula kBinaries[] = {
    {"{} + {}", Effect::Rounds, [](Args x) { return x[0] + x[1]; }},
    {"{} - {}", Effect::Rounds, [](Args x) { return x[0] - x[1]; }},
    {"{} * {}", Effect::Rounds, [](Args x) { return x[0] * x[1]; }},
    {"{} / (square({}) + 1)", Effect::Rounds, [](Args x) { return x[0] / (square(x[1]) + 1); }},
    {"maximum({}, {})", Effect::Selects, [](Args x) { return maximum(x[0], x[1]); }},
};

int draw_axis(RandomGraph& g, int v) { return g.draw(g.shape(v).rank()); }

/// A shape that broadcasts to `shape`.
Shape narrowed(RandomGraph& g, const Shape& shape) {
  if (g.one_in(2)) return shape;
  Dims dims(shape.begin() + g.draw(shape.rank() + 1), shape.end());
  for (int64_t& size : dims) size = g.one_in(3) ? 1 : size;
  return dims;
}

void unary(RandomGraph& g, int v) {
  const Formula& formula = kUnaries[g.draw(std::size(kUnaries))];
  g.add(formula.text, formula.effect, {v}, formula.op);
}

void binary(RandomGraph& g, int v) {
  const Formula& formula = kBinaries[g.draw(std::size(kBinaries))];
  const int other = g.shaped(narrowed(g, g.shape(v)));
  g.add(formula.text, formula.effect, g.one_in(2) ? std::vector{v, other} : std::vector{other, v},
        formula.op);
}

void choice(RandomGraph& g, int v) {
  const int other = g.shaped(narrowed(g, g.shape(v)));
  if (g.continuous() || g.one_in(3)) {
    const Tensor chosen = make(mask(narrowed(g, g.shape(v))), v);
    g.add(fmt::format("where(mask {}, {{}}, {{}})", chosen.shape()), Effect::Moves, {v, other},
          [chosen](Args x) { return where(chosen, x[0], x[1]); });
    return;
  }
  g.add("where({} > 0.125, {}, {})", Effect::Selects, {g.shaped(narrowed(g, g.shape(v))), v, other},
        [](Args x) { return where(x[0] > 0.125, x[1], x[2]); });
}

/// Rounding to a coarse type jumps everywhere, so only exact values are cast, and no gradient is.
void round_trip(RandomGraph& g, int v) {
  if (g.continuous()) return;
  int source = g.shaped(g.shape(v));
  if (!g.exact(source)) source = g.leaf(g.shape(v));
  const DType dtype =
      g.choose({DType::BF16, DType::F16, DType::I8, DType::I32, DType::I64, DType::Bool});
  g.add(fmt::format("{{}} * cast(stop_gradient({{}}), {})", dtype), Effect::Rounds, {v, source},
        [dtype](Args x) { return x[0] * cast(stop_gradient(x[1]), dtype); });
}

void reshaping(RandomGraph& g, int v) {
  Dims sizes;
  int64_t left = g.shape(v).elements();
  for (int axes = g.draw(4); axes > 0; --axes) {
    sizes.push_back(std::gcd(left, g.choose<int64_t>({1, 2, 3, 4, 6, 17, 33, 35})));
    left /= sizes.back();
  }
  sizes.insert(sizes.begin() + g.draw(std::ssize(sizes) + 1), left);
  g.add(fmt::format("reshape({{}}, {})", format_list(sizes)), Effect::Moves, {v},
        [sizes](Args x) { return reshape(x[0], sizes); });
}

void broadcasting(RandomGraph& g, int v) {
  Dims sizes = g.shape(v).dims();
  for (int64_t& size : sizes) size = size == 1 ? 1 + g.draw(9) : size;
  if (g.one_in(2)) sizes.insert(sizes.begin(), 2 + g.draw(3));
  g.add(fmt::format("broadcast_to({{}}, {})", format_list(sizes)), Effect::Moves, {v},
        [sizes](Args x) { return broadcast_to(x[0], sizes); });
}

void permuting(RandomGraph& g, int v) {
  Axes order;
  for (int axis = 0; axis < g.shape(v).rank(); ++axis)
    order.insert(order.begin() + g.draw(axis + 1), axis);
  g.add(fmt::format("permute({{}}, {})", format_list(order)), Effect::Moves, {v},
        [order](Args x) { return permute(x[0], order); });
}

void flipping(RandomGraph& g, int v) {
  const int axis = draw_axis(g, v);
  g.add(fmt::format("flip({{}}, {})", axis), Effect::Moves, {v},
        [axis](Args x) { return flip(x[0], axis); });
}

void slicing(RandomGraph& g, int v) {
  const int axis = draw_axis(g, v);
  const int64_t size = g.shape(v)[axis];
  const int64_t start = g.draw((size + 1) / 2);
  const int64_t stop = size - g.draw((size - start + 1) / 2);
  const int64_t step = g.choose({1, 1, 2, 3});
  g.add(fmt::format("slice({{}}, {}, {}, {}, {})", axis, start, stop, step), Effect::Moves, {v},
        [=](Args x) { return slice(x[0], axis, start, stop, step); });
}

void padding(RandomGraph& g, int v) {
  Dims before;
  Dims after;
  for (int axis = 0; axis < g.shape(v).rank(); ++axis) {
    before.push_back(g.choose({0, 0, 0, 1, 2}));
    after.push_back(g.choose({0, 0, 0, 1, 2}));
  }
  const double value = g.choose({0.0, -1.5});
  g.add(fmt::format("pad({{}}, {}, {}, {})", format_list(before), format_list(after), value),
        Effect::Moves, {v}, [=](Args x) { return pad(x[0], before, after, value); });
}

void joining(RandomGraph& g, int v) {
  const int axis = draw_axis(g, v);
  const int other = g.shaped(g.one_in(2) ? g.shape(v) : g.shape(v).with_dim(axis, 1 + g.draw(4)));
  g.add(fmt::format("concatenate([{{}}, {{}}], {})", axis), Effect::Moves, {other, v},
        [axis](Args x) { return concatenate(x, axis); });
}

void reducing(RandomGraph& g, int v) {
  Axes axes{draw_axis(g, v)};
  for (int axis = 0; axis < g.shape(v).rank(); ++axis) {
    if (axis != axes.front() && g.one_in(4)) axes.push_back(axis);
  }
  struct Reducer {
    const char* name;
    Effect effect;
    Tensor (*op)(const Tensor&, const AxisSet&, bool);
  };
  const auto reducer = g.choose<Reducer>(
      {{"sum", Effect::Rounds, sum},
       {"mean", Effect::Rounds, mean},
       {"max", Effect::Selects, max},
       {"log_sum_exp", Effect::Rounds, log_sum_exp},
       {"variance", Effect::Rounds,
        [](const Tensor& x, const AxisSet& over, bool keep) { return variance(x, over, keep); }}});
  const bool keep = !g.one_in(3);
  const int reduced =
      g.add(fmt::format("{}({{}}, {}, {})", reducer.name, format_list(axes), keep), reducer.effect,
            {v}, [=](Args x) { return reducer.op(x[0], axes, keep); });
  if (keep && !g.one_in(4)) {
    g.add("{} - tanh({})", Effect::Rounds, {v, reduced}, [](Args x) { return x[0] - tanh(x[1]); });
  }
}

void along_an_axis(RandomGraph& g, int v) {
  const int axis = draw_axis(g, v);
  const auto [name, op] = g.choose<std::pair<const char*, Tensor (*)(const Tensor&, int)>>(
      {{"softmax", softmax}, {"log_softmax", log_softmax}, {"cumsum", cumsum}});
  g.add(fmt::format("{}({{}}, {})", name, axis), Effect::Rounds, {v},
        [apply = op, axis](Args x) { return apply(x[0], axis); });
}

/// A large epsilon keeps a nearly constant row from magnifying its rounding.
void normalising(RandomGraph& g, int v) {
  const Shape shape = g.shape(v);
  const int kind = g.draw(shape.rank() < 2 || shape.elements() == shape[1] ? 2 : 4);
  const Shape features{shape[kind < 2 ? -1 : 1]};
  constexpr Formula kNorms[] = {
      {"layer_norm({}, {}, {}, 0.25)", Effect::Rounds,
       [](Args x) { return layer_norm(x[0], x[1], x[2], 0.25); }},
      {"rms_norm({}, {}, 0.25) + {}", Effect::Rounds,
       [](Args x) { return rms_norm(x[0], x[1], 0.25) + x[2]; }},
      {"group_norm({}, 1, {}, {}, 0.25)", Effect::Rounds,
       [](Args x) { return group_norm(x[0], 1, x[1], x[2], 0.25); }},
      {"batch_norm({}, {}, {}, training, 0.25)", Effect::Rounds, [](Args x) {
         return batch_norm(x[0], {}, {}, x[1], x[2], {.training = true, .epsilon = 0.25});
       }}};
  g.add(kNorms[kind].text, Effect::Rounds, {v, g.shaped(features), g.shaped(features)},
        kNorms[kind].op);
}

void multiplying(RandomGraph& g, int v) {
  const int64_t inner = g.shape(v)[-1];
  if (inner > 300) return;
  if (g.shape(v).rank() >= 2 && g.one_in(3)) {
    g.add("matmul({}, transpose({}))", Effect::Rounds, {v, g.shaped(g.shape(v))},
          [](Args x) { return matmul(x[0], transpose(x[1])); });
    return;
  }
  const int64_t outputs = inner <= 33 && g.one_in(2) ? inner : g.choose({1, 4, 17});
  if (g.one_in(2)) {
    g.add("matmul({}, {})", Effect::Rounds, {v, g.shaped({inner, outputs})},
          [](Args x) { return matmul(x[0], x[1]); });
  } else {
    g.add("linear({}, {}, {})", Effect::Rounds,
          {v, g.shaped({outputs, inner}), g.shaped({outputs})},
          [](Args x) { return linear(x[0], x[1], x[2]); });
  }
}

void indexing(RandomGraph& g, int v) {
  const int axis = draw_axis(g, v);
  const auto size = static_cast<double>(g.shape(v)[axis]);
  const Shape picked = g.shape(v).with_dim(axis, 1 + g.draw(6));
  const int kind = g.draw(3);
  const Tensor at = make(indices(kind == 0 ? Shape{picked[axis]} : picked, -size, size), v);
  const std::string rest = fmt::format("indices {}, {})", at.shape(), axis);
  if (kind == 0)
    g.add("take({}, " + rest, Effect::Moves, {v}, [=](Args x) { return take(x[0], at, axis); });
  if (kind == 1)
    g.add("gather({}, " + rest, Effect::Moves, {v}, [=](Args x) { return gather(x[0], at, axis); });
  if (kind == 2) {
    g.add("scatter_add({}, updates {}, " + rest, Effect::Rounds, {v, g.shaped(picked)},
          [=](Args x) { return scatter_add(x[0], at, x[1], axis); });
  }
}

void convolving(RandomGraph& g, int v) {
  const Shape shape = g.shape(v);
  const int64_t channels = shape[1];
  if (channels > 33) return;
  const int64_t groups = g.one_in(4) ? channels : 1;
  const int64_t outputs = groups > 1 || g.one_in(2) ? channels : g.choose({2, 9});
  const bool transposed = g.one_in(4);
  const int64_t kernel = g.choose({1, 3, 3});
  const int64_t stride = g.choose({1, 1, 2});
  Dims weight(shape.rank(), kernel);
  weight[0] = transposed ? channels : outputs;
  weight[1] = (transposed ? outputs : channels) / groups;
  if (Shape(weight).elements() > 3000) return;
  const ConvOptions options{.stride = stride, .padding = kernel / 2, .groups = groups};
  const double terms = static_cast<double>(Shape(weight).elements()) / static_cast<double>(outputs);
  g.add(fmt::format("{}({{}}, {{}}, {{}}, stride {}, padding {}, groups {})",
                    transposed ? "conv_transpose" : "conv", stride, kernel / 2, groups),
        Effect::Rounds, {v, g.leaf(weight, 1.5 / std::sqrt(terms)), g.shaped({outputs})},
        [=](Args x) { return (transposed ? conv_transpose : conv)(x[0], x[1], x[2], options); });
}

void pooling(RandomGraph& g, int v) {
  const int64_t window = g.choose({2, 3});
  const int64_t stride = g.choose({1, 2});
  const PoolOptions options{.stride = stride, .padding = 1};
  const std::string rest = fmt::format("({{}}, {}, stride {}, padding 1)", window, stride);
  switch (g.draw(5)) {
    case 0:
      g.add("avg_pool" + rest, Effect::Rounds, {v},
            [=](Args x) { return avg_pool(x[0], window, options); });
      break;
    case 1:
      g.add("adaptive_avg_pool({}, 2)", Effect::Rounds, {v},
            [](Args x) { return adaptive_avg_pool(x[0], 2); });
      break;
    case 2:
      g.add("resize({}, 5)", Effect::Rounds, {v}, [](Args x) { return resize(x[0], 5); });
      break;
    default:
      g.add("max_pool" + rest, Effect::Selects, {v},
            [=](Args x) { return max_pool(x[0], window, options); });
  }
}

void attending(RandomGraph& g, int v) {
  if (g.shape(v).rank() != 4 || g.shape(v)[2] > 40 || g.shape(v)[3] > 300) return;
  const Causal causal = g.choose({Causal::No, Causal::FromStart});
  g.add(causal == Causal::No ? "attention({}, {}, {}, scale 0.125)"
                             : "attention({}, {}, {}, scale 0.125, causal)",
        Effect::Rounds, {v, g.shaped(g.shape(v)), g.shaped(g.shape(v))}, [causal](Args x) {
          return attention(x[0], x[1], x[2], {.causal = causal, .scale = 0.125});
        });
}

struct Rule {
  void (*apply)(RandomGraph&, int value);
  int weight;
  int least_rank;
};

constexpr Rule kRules[] = {
    {unary, 8, 0},         {binary, 10, 0},      {choice, 2, 0},      {round_trip, 1, 0},
    {reshaping, 3, 0},     {broadcasting, 1, 0}, {permuting, 3, 2},   {flipping, 1, 1},
    {slicing, 2, 1},       {padding, 1, 1},      {joining, 1, 1},     {reducing, 4, 1},
    {along_an_axis, 2, 1}, {normalising, 2, 1},  {multiplying, 4, 1}, {indexing, 2, 1},
    {convolving, 4, 3},    {pooling, 2, 3},      {attending, 1, 4},
};

}  // namespace

void apply_random_rule(RandomGraph& graph, int value) {
  int total = 0;
  for (const Rule& rule : kRules) total += rule.weight;
  int ticket = graph.draw(total);
  const Rule* rule = kRules;
  while (ticket >= rule->weight) ticket -= (rule++)->weight;
  if (graph.shape(value).rank() >= rule->least_rank) rule->apply(graph, value);
}

}  // namespace impel::test
