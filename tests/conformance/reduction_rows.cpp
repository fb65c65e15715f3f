#include "conformance/table.h"

namespace impel::test {
namespace {

struct Reducer {
  std::string name;
  Tensor (*op)(const Tensor&, const AxisSet&, bool);
  Flags flags;
  double low = -2;
  double high = 3;
  bool needs_elements = false;
};

const Reducer kReducers[] = {
    {"sum", sum, kGoldenIntegers | kBools},
    // Near 1, so that long products stay in range.
    {"prod", prod, kGoldenIntegers | kBools, 0.96875, 1.03125},
    {"mean", mean, kGolden},
    {"variance",
     [](const Tensor& x, const AxisSet& over, bool keep) { return variance(x, over, keep); },
     kGolden},
    {"max", max, kGoldenIntegers | kBools | kExact, -3, -1, true},
    {"min", min, kGoldenIntegers | kBools | kExact, 1, 3, true},
    {"log_sum_exp", log_sum_exp, kGolden},
};

struct Pattern {
  std::string name;
  Shape shape;
  AxisSet over;
};

const Pattern kPatterns[] = {
    {"a scalar", {}, {}},
    {"an axis of one", {5, 1, 3}, 1},
    {"no rows", {0, 5}, 1},
    {"short rows", {259, 3}, -1},
    {"rows one past a tile", {3, 257}, -1},
    {"leading axis", {67, 17}, 0},
    {"few long columns", {521, 3}, 0},
    {"middle axis", {5, 13, 33}, 1},
    {"scattered axes", {3, 5, 2, 7, 9}, {0, 2, 4}},
    {"all but the channels", {5, 9, 7, 3}, {3, 0, 2}},
};

/// Large enough to be shared among threads.
const Pattern kLargePatterns[] = {
    {"everything, large", {100'003}, {}},
    {"two long rows", {2, 50'021}, 1},
    {"many rows", {1031, 101}, 1},
    {"two long columns", {50'021, 2}, 0},
    {"many columns", {101, 1031}, 0},
    {"all but the channels, large", {11, 19, 23, 21}, {0, 2, 3}},
};

Tensors over_each_kind_of_axes(const Reducer& reducer, const Tensor& x) {
  return {reducer.op(x, {}, false), reducer.op(x, 0, false), reducer.op(x, -1, true),
          reducer.op(x, {2, 0}, false), reducer.op(x, {}, true)};
}

void add_reducer(Table& t, const Reducer& reducer) {
  const Flags plain = reducer.flags & ~(kGoldenIntegers & ~kIntegers);
  const auto over = [op = reducer.op](const AxisSet& axes) {
    return [op, axes](Args x) { return op(x[0], axes, false); };
  };
  t.add(reducer.name, reducer.flags, {real({2, 3, 4}, reducer.low, reducer.high)},
        [&reducer](Args x) { return over_each_kind_of_axes(reducer, x[0]); });
  for (const Pattern& pattern : kPatterns) {
    t.add(reducer.name + ", " + pattern.name, plain,
          {real(pattern.shape, reducer.low, reducer.high)}, over(pattern.over));
  }
  const std::pair<std::string, float> rarities[] = {
      {"NaN", kNan}, {"infinity", kInf}, {"minus infinity", -kInf}};
  for (const auto& [name, value] : rarities) {
    t.add(reducer.name + ", with " + name, (plain & kExact) | kGolden | kNoGradient,
          {real({7, 19}, reducer.low, reducer.high).sprinkled(value, 23)},
          [op = reducer.op](Args x) {
            return Tensors{op(x[0], 0, false), op(x[0], 1, false), op(x[0], {}, false)};
          });
  }
  if (!reducer.needs_elements) {
    t.add(reducer.name + ", empty axis", plain | kGolden | kNoGradient, {real({3, 0})}, over(1));
  }
}

void add_large(Table& t) {
  for (const Pattern& pattern : kLargePatterns) {
    const AxisSet& over = pattern.over;
    t.add("sum, " + pattern.name, kIntegers, {real(pattern.shape, -0.75, 1)},
          [over](Args x) { return sum(x[0], over); });
    t.add("max and variance, " + pattern.name, kOneType | kNoGradient, {real(pattern.shape)},
          [over](Args x) { return Tensors{max(x[0], over), variance(x[0], over)}; });
  }
  t.add("max and min, one NaN in many", kNoGradient | kExact,
        {real({3, 40'009}).sprinkled(kNan, 60'000)},
        [](Args x) { return Tensors{max(x[0], 1), min(x[0]), argmax(x[0], 1), argmin(x[0], 1)}; });
}

void add_edges(Table& t) {
  t.add("sum, no axes", kExact, {real({2, 3})}, [](Args x) { return sum(x[0], Axes{}); });
  t.add("sum, gradient of nothing", kGolden, {real({3, 0})}, [](Args x) { return sum(x[0], 1); });
  t.add("prod, with zeros", kGolden | kExact, {whole({9, 4})},
        [](Args x) { return prod(x[0], 1); });
  t.add("mean, of integers", kIntegers, {whole({3, 9}, 0, 100)},
        [](Args x) { return mean(x[0], 1); });
  t.add("mean, of a sum beyond f16", 0, {real({3, 257}, 500, 1000)},
        [](Args x) { return mean(x[0], 1); });
  t.add("variance, corrected", kGolden, {real({3, 5})},
        [](Args x) { return Tensors{variance(x[0], 1, false, 1), variance(x[0], {}, true, 2)}; });
  t.add("variance, no degrees of freedom", kGolden | kNoGradient, {real({3, 2})},
        [](Args x) { return Tensors{variance(x[0], 1, false, 2), variance(x[0], 1, false, 3)}; });
  t.add("max and min, ties", kGolden | kExact | kNotSmooth, {whole({5, 9})},
        [](Args x) { return Tensors{max(x[0], 1), min(x[0], 0), max(x[0])}; });
  t.add("max and min, special values", kGolden | kIntegers | kExact | kNoGradient,
        {special({12, 2})}, [](Args x) { return Tensors{max(x[0], 1), min(x[0], 1)}; });
  t.add("log_sum_exp, large scores", kGolden, {real({3, 9}, -300, 300)},
        [](Args x) { return log_sum_exp(x[0], 1); });
  t.add("log_sum_exp, a row of minus infinity", kGolden | kNoGradient,
        {real({19, 2}).sprinkled(-kInf, 2)}, [](Args x) { return log_sum_exp(x[0], 1); });

  const auto logic = [](Args x) {
    return Tensors{any(x[0], 1),       all(x[0], 1), any(x[0], 0, true),
                   all(x[0], 0, true), any(x[0]),    all(x[0])};
  };
  t.add("any and all", kGolden | kAnyType, {whole({5, 2}, 0, 2)}, logic);
  t.add("any and all, empty", kGolden | kOneType, {mask({3, 0})}, logic);
  t.add("any and all, special values", kGolden | kIntegers, {special({12, 2})}, logic);
  t.add("any and all, rare", kOneType, {real({331, 307})}, [](Args x) {
    return Tensors{any(x[0] > 1.99, 0), all(x[0] < 1.99, 1), any(x[0] > 1.9999), all(x[0] < 2)};
  });
}

void add_positions(Table& t) {
  const auto extremes = [](Args x) {
    return Tensors{argmax(x[0]), argmin(x[0]), argmax(x[0], 0, true), argmin(x[0], 1)};
  };
  t.add("argmax and argmin", kGoldenIntegers, {real({2, 3, 4})}, extremes);
  t.add("argmax and argmin, ties", kGolden | kIntegers, {whole({3, 19})}, extremes);
  t.add("argmax and argmin, NaN", kGolden, {real({5, 19}).sprinkled(kNan, 11)}, extremes);
  t.add("argmax and argmin, only infinities", kGolden, {real({2, 3}).sprinkled(-kInf, 1)},
        extremes);
  t.add("argmax and argmin, special values", kIntegers, {special({12, 2})}, extremes);
  t.add("argmax and argmin, long", kIntegers, {whole({3, 1, 33'343}, -5000, 5000)}, extremes);

  const auto running = [](Args x) {
    return Tensors{cumsum(x[0], 0), cumsum(x[0], 1), cumsum(x[0], -1)};
  };
  t.add("cumsum", kGoldenIntegers | kBools, {real({2, 3, 2})}, running);
  t.add("cumsum, empty", kIntegers, {real({3, 0, 1})}, running);
  t.add("cumsum, awkward", kIntegers, {real({17, 3, 33})}, running);
  t.add("cumsum, infinities", kGolden | kNoGradient, {real({2, 2, 5}).sprinkled(kInf, 7)}, running);
  t.add("cumsum, long", 0, {real({2, 50'021}, 0, 1)}, [](Args x) { return cumsum(x[0], 1); });

  const auto top = [](int64_t k, int axis, bool largest) {
    return [=](Args x) {
      const TopK found = top_k(x[0], k, axis, largest);
      return Tensors{found.values, found.indices};
    };
  };
  t.add("top_k", kGoldenIntegers | kExact, {real({3, 7})}, top(3, -1, true));
  t.add("top_k, smallest, middle axis", kGoldenIntegers | kExact, {real({2, 5, 3})},
        top(2, 1, false));
  t.add("top_k, ties", kGolden | kIntegers | kExact | kNotSmooth, {whole({2, 19})},
        top(11, 1, true));
  t.add("top_k, smallest, ties", kGolden | kIntegers | kExact | kNotSmooth, {whole({19, 2})},
        top(19, 0, false));
  t.add("top_k, special values", kGolden | kIntegers | kExact | kNoGradient, {special({30})},
        top(30, 0, true));
  t.add("top_k, smallest, special values", kGolden | kIntegers | kExact | kNoGradient,
        {special({30})}, top(29, 0, false));
  t.add("top_k, none", kExact, {real({3, 7})}, top(0, 1, true));
  t.add("top_k, large", kExact, {real({101, 1009})}, top(5, 1, true));
}

}  // namespace

void add_reductions(Table& table) {
  for (const Reducer& reducer : kReducers) add_reducer(table, reducer);
  add_large(table);
  add_edges(table);
  add_positions(table);
}

}  // namespace impel::test
