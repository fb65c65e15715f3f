// Softmax, cross-entropy, the norms and dropout.
#include "conformance/table.h"
#include "impel/random.h"

namespace impel::test {
namespace {

void add_softmaxes(Table& t) {
  const auto both = [&t](const std::string& name, Flags flags, const Input& input, int axis) {
    t.add("softmax, " + name, flags, {input}, [axis](Args x) { return softmax(x[0], axis); });
    t.add("log_softmax, " + name, flags, {input},
          [axis](Args x) { return log_softmax(x[0], axis); });
  };
  both("last axis", kGolden, real({3, 5}), -1);
  both("middle axis", kGolden, real({2, 3, 4}), 1);
  both("large scores", kGolden, real({3, 5}, 1000, 1008), -1);
  both("minus infinity", kGolden | kNoGradient, real({19, 2}).sprinkled(-kInf, 2), -1);
  both("infinity", kGolden | kNoGradient, real({5, 3}).sprinkled(kInf, 5), -1);
  both("NaN", kGolden | kNoGradient, real({5, 9}).sprinkled(kNan, 17), -1);
  both("one class", 0, real({5, 1}), -1);
  both("no classes", kGolden, real({3, 0}), -1);
  both("no rows", 0, real({0, 3}), -1);
  both("short rows", 0, real({259, 3}), -1);
  both("one past a vector", 0, real({7, 17}, -9, 9), -1);
  both("leading axis", 0, real({33, 19}), 0);
  both("many rows", kOneType, real({773, 131}), -1);
  both("two long rows", kOneType, real({2, 50'021}), -1);
  both("a row too long to fuse", kOneType | kNoGradient, real({70'001}), -1);
}

void add_cross_entropies(Table& t) {
  const auto loss = [&t](const std::string& name, Flags flags, const Input& logits,
                         const Input& labels, const CrossEntropyOptions& options = {}) {
    t.add("cross_entropy, " + name, flags, {logits, labels},
          [options](Args x) { return cross_entropy(x[0], x[1], options); });
  };
  const std::pair<std::string, Reduction> reductions[] = {
      {"mean", Reduction::Mean}, {"sum", Reduction::Sum}, {"none", Reduction::None}};
  for (const auto& [name, reduction] : reductions) {
    loss(name, kGolden, real({2, 3, 4}), indices({2, 3}, 0, 4), {.reduction = reduction});
    loss(name + ", ignored and smoothed", kGolden, real({7, 3}), indices({7}, -1, 3),
         {reduction, -1, 0.2});
    loss(name + ", probabilities", kGolden, real({3, 4}), real({3, 4}, 0, 0.5),
         {.reduction = reduction});
    loss(name + ", no rows", 0, real({0, 4}), indices({0}, 0, 4), {.reduction = reduction});
  }
  loss("a class ignored", kGolden, real({7, 3}), indices({7}, 0, 3).as(DType::I32), {.ignore = 1});
  loss("smoothed probabilities", kGolden, real({3, 4}), real({3, 4}, 0, 0.5),
       {.label_smoothing = 0.2});
  loss("one sample", kGolden, real({5}), indices({}, 0, 5));
  loss("large scores", kGolden, real({3, 5}, -300, 300), indices({3}, 0, 5));
  loss("impossible classes", kGolden | kNoGradient, real({9, 4}).sprinkled(-kInf, 5),
       indices({9}, 0, 4), {.reduction = Reduction::None});
  loss("NaN in ignored rows", kGolden | kNoGradient, real({19, 2}).sprinkled(kNan, 3),
       indices({19}, -1, 2), {.reduction = Reduction::None, .ignore = -1});
  loss("all ignored", 0, real({3, 5}), indices({3}, -100, -99));
  // 156 is -100, the default for `ignore`, in eight bits.
  loss("byte labels", kGolden, real({1, 160}), indices({1}, 156, 157).as(DType::U8));
  loss("many rows", 0, real({10'007, 10}), indices({10'007}, 0, 10));
  loss("many classes", kOneType, real({3, 33'343}), indices({3}, 0, 33'343),
       {.label_smoothing = 0.1});
}

void add_row_norms(Table& t) {
  const auto both = [&t](const std::string& name, Flags flags, const Input& input,
                         const Shape& normalised) {
    t.add("layer_norm, " + name, flags, {input, real(normalised), real(normalised)},
          [](Args x) { return layer_norm(x[0], x[1], x[2]); });
    t.add("rms_norm, " + name, flags, {input, real(normalised)},
          [](Args x) { return rms_norm(x[0], x[1]); });
  };
  both("last axis", kGolden, real({3, 5}), {5});
  both("two axes", kGolden, real({2, 3, 4}), {3, 4});
  both("small inputs", kGolden, real({3, 5}, -0.004, 0.004), {5});
  both("squares beyond f16", 0, real({3, 17}, -900, 900), {17});
  both("NaN", kGolden | kNoGradient, real({5, 9}).sprinkled(kNan, 17), {9});
  both("no rows", 0, real({0, 5}), {5});
  both("one feature", kNoGradient, real({5, 1}), {1});
  both("one past a tile", 0, real({2, 3, 257}), {257});
  both("many rows", 0, real({773, 131}), {131});
  both("two long rows", kOneType, real({2, 50'021}), {50'021});
  t.add("layer_norm, bare", kGolden, {real({3, 5})},
        [](Args x) { return layer_norm(x[0], {}, {}, 0.5); });
  t.add("layer_norm, weight or bias alone", kGolden, {real({3, 5}), real({5})},
        [](Args x) { return Tensors{layer_norm(x[0], x[1]), layer_norm(x[0], {}, x[1])}; });
  t.add("rms_norm, bare", kGolden, {real({3, 5})}, [](Args x) { return rms_norm(x[0], {}, 0.5); });
}

void add_group_norms(Table& t) {
  const auto norm = [&t](const std::string& name, Flags flags, const Shape& shape, int64_t groups) {
    t.add("group_norm, " + name, flags, {real(shape), real({shape[1]}), real({shape[1]})},
          [groups](Args x) { return group_norm(x[0], groups, x[1], x[2]); });
  };
  norm("images", kGolden, {2, 4, 2, 3}, 2);
  norm("features", kGolden, {2, 8}, 2);
  norm("a group for each channel", kGolden, {2, 3, 5}, 3);
  norm("one group, volumes", 0, {2, 3, 3, 5, 7}, 1);
  norm("no samples", 0, {0, 4, 3}, 2);
  norm("large", kOneType, {3, 34, 31, 33}, 2);
  t.add("group_norm, bare", kGolden, {real({2, 4, 3})},
        [](Args x) { return group_norm(x[0], 2, {}, {}, 0.5); });
}

void add_batch_norms(Table& t) {
  const auto norm = [&t](const std::string& name, Flags flags, const Shape& shape,
                         const BatchNormOptions& options) {
    const Shape channels{shape[1]};
    t.add("batch_norm, " + name, flags, {real(shape), real(channels), real(channels)}, [=](Args x) {
      const Variable running_mean(make(real(channels), 10));
      const Variable running_variance(make(positive(channels), 11));
      const Tensor y = batch_norm(x[0], running_mean, running_variance, x[1], x[2], options);
      return Tensors{y, running_mean, running_variance};
    });
  };
  // The running statistics move with the input, yet no gradient flows through them.
  norm("training", kGolden | kNotSmooth, {2, 3, 2, 2}, {.training = true});
  norm("training, features", kGolden | kNotSmooth, {5, 3}, {true, 0.3, 0.5});
  norm("training, volumes", kNotSmooth, {3, 17, 2, 3, 5}, {.training = true});
  norm("training, large", 0, {11, 19, 23, 21}, {.training = true});
  norm("inference", kGolden, {2, 3, 4}, {.epsilon = 0.5});
  norm("inference, one value a channel", kGolden, {1, 3}, {});
  norm("inference, no samples", 0, {0, 3, 2, 2}, {});
  t.add("batch_norm, no statistics", kGolden, {real({3, 2, 3}), real({2}), real({2})},
        [](Args x) { return batch_norm(x[0], {}, {}, x[1], x[2], {.training = true}); });
  t.add("batch_norm, bare", kGolden, {real({3, 2, 3})},
        [](Args x) { return batch_norm(x[0], {}, {}, {}, {}, {.training = true}); });
}

void add_dropouts(Table& t) {
  const auto drop = [&t](const std::string& name, Flags flags, const Shape& shape,
                         double probability) {
    t.add("dropout, " + name, flags | kLastPlaces, {real(shape)}, [probability](Args x) {
      const UseGenerator same_draws(Generator(7));
      return dropout(x[0], probability);
    });
  };
  drop("never", kGolden, {2, 3}, 0);
  drop("always", kGolden, {2, 3}, 1);
  drop("a scalar", 0, {}, 0.3);
  drop("empty", 0, {0, 3}, 0.3);
  drop("images", 0, {3, 5, 7, 9}, 0.3);
  drop("large", 0, {101, 1009}, 0.5);
}

}  // namespace

void add_layers(Table& table) {
  add_softmaxes(table);
  add_cross_entropies(table);
  add_row_norms(table);
  add_group_norms(table);
  add_batch_norms(table);
  add_dropouts(table);
}

}  // namespace impel::test
