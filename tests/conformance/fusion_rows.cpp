// Ops in company, as the passes meet them: fused, folded into epilogues, and in other layouts.
#include "conformance/table.h"
#include "impel/random.h"

namespace impel::test {
namespace {

void add_chains(Table& t) {
  t.add("a long chain", kOneType, {real({3, 259})}, [](Args x) {
    Tensor y = x[0];
    for (int i = 0; i < 150; ++i) y = sin(y) * 0.5 + x[0] * (0.01 * i);
    return y;
  });
  t.add("many values alive at once", kOneType, {real({3, 259})}, [](Args x) {
    Tensors terms{x[0]};
    for (int i = 0; i < 80; ++i) terms.push_back(cos(terms.back()) + x[0] * 0.25);
    Tensor total = terms.back();
    for (size_t i = terms.size(); i-- > 0;) total = total * 0.5 + terms[i];
    return total;
  });
  t.add("many inputs and outputs", kOneType, std::vector<Input>(70, real({19})), [](Args x) {
    Tensors sums{x[0] * 2};
    for (const Tensor& term : x) sums.push_back(sums.back() * 0.5 + term);
    return sums;
  });
  t.add("a value beside its transpose", 0, {real({33, 33})}, [](Args x) {
    const Tensor y = tanh(x[0]);
    return y * transpose(y) + flip(y, 1);
  });
  t.add("differences of neighbours", 0, {real({3, 521})}, [](Args x) {
    const Tensor y = exp(x[0]);
    return slice(y, 1, 1, 521) - slice(y, 1, 0, 520);
  });
  t.add("results that are inputs or repeated", kAnyType, {real({17})}, [](Args x) {
    const Tensor y = x[0] * x[0];
    return Tensors{x[0], y, y, reshape(y, {1, 17}), x[0]};
  });
  t.add("a bias and bounds after a convolution", kOneType | kNoGradient,
        {real({2, 5, 9, 7}).sprinkled(kNan, 211), real({37, 5, 2, 2}), real({37, 1, 3, 3}),
         real({37})},
        [](Args x) {
          const Tensor bounded = clamp(conv(x[0], x[1], x[3]), -1, 2);
          return Tensors{relu(conv(bounded, x[2], x[3], {.padding = 1, .groups = 37})),
                         conv(x[0], x[1], x[3], {.stride = 2})};
        });
  t.add("floats through bytes and back", kOneType | kNoGradient | kExact,
        {special({48}), real({48}, -700, 700)}, [](Args x) {
          Tensors results;
          for (const Tensor& each : {x[0], x[1], clamp(round(x[1] / 3) + 5, 0, 255)}) {
            results.push_back(cast(each, DType::U8));
            results.push_back((cast(results.back(), DType::F32) - 7) * 0.5);
            results.push_back(cast(cast(each, DType::I8), DType::F32));
          }
          return results;
        });
  t.add("narrow integers wrap between steps", kIntegers | kNoGradient | kExact,
        {real({259}), real({259})}, [](Args x) {
          return Tensors{cast(x[0] * x[1], DType::I64), maximum(x[0] + x[1], x[0]),
                         sum(cast(x[0], DType::I8) * 3)};
        });
  t.add("every kind of type at once", kOneType,
        {real({259}), real({259}).as(DType::I64), mask({259}), real({259}).as(DType::BF16)},
        [](Args x) {
          const Tensor odd = remainder(x[1], 2) == 1;
          return Tensors{where(logical_or(odd, x[2]), x[0], x[3]) * cast(x[1], DType::I8),
                         x[1] + odd};
        });
}

void add_reductions_in_company(Table& t) {
  t.add("row and column sums of a square", 0, {real({33, 33})}, [](Args x) {
    const Tensor y = square(x[0]);
    return Tensors{y - mean(y, 1), y - mean(y, 1, true), y - mean(y, 0),
                   y / sum(y, 0, true) / sum(y, 1, true)};
  });
  t.add("reductions of reductions", 0, {real({5, 7, 9})}, [](Args x) {
    return Tensors{max(sum(x[0], 2), 0), sum(sum(exp(x[0]), 0), 1),
                   mean(max(x[0], 1, true) + x[0], 2)};
  });
  t.add("reductions of a broadcast", kIntegers, {positive({7, 1})}, [](Args x) {
    const Tensor y = broadcast_to(x[0], {3, 7, 5});
    return Tensors{sum(y, 2), sum(y, {0, 1}), prod(y, 0), max(y, 2)};
  });
  t.add("reductions of padding", 0, {positive({5, 9})}, [](Args x) {
    const Tensor y = exp(pad(x[0], {1, 2}, {0, 3}, -1));
    return Tensors{sum(y, 1), min(y, 0)};
  });
  t.add("softmax twice over different axes", 0, {real({9, 9, 9})},
        [](Args x) { return softmax(softmax(x[0], 1) * 8, 2); });
  t.add("a row statistic used elsewhere", 0, {real({17, 33}), real({17, 5})}, [](Args x) {
    const Tensor scale = rsqrt(mean(square(x[0]), 1, true));
    return Tensors{x[0] * scale, x[1] * scale, scale, sum(scale)};
  });
  // Sizes are multiples of 16, at which the CPU reads and writes tiles where they lie.
  t.add("stored terms of a scattered sum", kOneType, {real({2, 48, 5, 64})}, [](Args x) {
    const Tensor y = exp(x[0]);
    return Tensors{y, sum(y, {0, 2}), max(y, {0, 2}), sum(y > 1, {0, 2})};
  });
  t.add("two results that both outlive their operand", 0, {real({32, 16}), real({16, 64})},
        [](Args x) {
          const Tensor y = cumsum(matmul(x[0], x[1]), 0) / 16;
          const Tensor a = tanh(y);
          const Tensor b = a * y;
          return matmul(a - max(b, 1, true), transpose(b + y));
        });
  t.add("integer and bool statistics of rows", kIntegers | kExact | kNoGradient,
        {whole({32, 48}, 0, 9)}, [](Args x) {
          const Tensor top = x[0] == max(x[0], 1, true);
          return Tensors{where(all(x[0] > 0, 1, true), x[0], top), top * sum(top, 1, true)};
        });
  t.add("a full sum that feeds its own terms", kOneType, {positive({100'003})},
        [](Args x) { return x[0] / sum(x[0]); });
}

void add_epilogues(Table& t) {
  const std::vector<Input> squares = {real({19, 19}), real({19, 19}, -0.5, 0.5), real({19})};
  t.add("matmul, then a row, a column and a matrix", 0, squares, [](Args x) {
    return gelu(matmul(x[0], x[1]) + x[2]) * unsqueeze(x[2], 1) + transpose(x[0]);
  });
  t.add("matmul, used before and after its epilogue", 0, squares, [](Args x) {
    const Tensor y = matmul(x[0], x[1]);
    return Tensors{tanh(y + x[2]), y, y + transpose(y), sum(y, 0)};
  });
  t.add("matmul, added to its own operand", 0, squares, [](Args x) {
    const Tensor y = tanh(x[0]);
    return y + matmul(y, x[1]);
  });
  t.add("matmul, with whole vectors and a residual", 0,
        {real({48, 64}), real({64, 64}, -0.2, 0.2), real({64})}, [](Args x) {
          const Tensor residual = cumsum(x[0], 0) / 8;
          const Tensor y = matmul(x[0], x[1]);
          return matmul(tanh(y + x[2]) + residual, transpose(y * residual));
        });
  t.add("matmul, added to another", 0, squares,
        [](Args x) { return matmul(x[0], x[1]) - matmul(x[1], x[0]) * 0.5; });
  t.add("matmul, then a broadcast", 0, {real({7, 5}), real({5, 1}), real({3, 7, 9})},
        [](Args x) { return matmul(x[0], x[1]) * x[2]; });
  t.add("matmul, then a reshape and a bias", 0, {real({6, 5}), real({5, 10}), real({15})},
        [](Args x) { return tanh(reshape(matmul(x[0], x[1]), {4, 15}) + x[2]); });
  t.add("matmul, then a comparison", kExact | kNoGradient, {whole({19, 7}), whole({7, 33})},
        [](Args x) {
          return Tensors{matmul(x[0], x[1]) > 0, cast(matmul(x[0], x[1] + 1), DType::I64)};
        });
  t.add("matmul, long inner size, then an epilogue", 0,
        {real({7, 2053}), real({2053, 17}, -0.05, 0.05), real({17})},
        [](Args x) { return silu(matmul(x[0], x[1]) + x[2]); });
  t.add("matmul of nothing, then an epilogue", 0, {real({7, 0}), real({0, 17}), real({17})},
        [](Args x) { return exp(matmul(x[0], x[1]) + x[2]); });
  t.add("matmul of batches, then a bias for each", 0,
        {real({3, 2, 7, 5}), real({2, 5, 17}), real({3, 1, 1, 17})},
        [](Args x) { return matmul(x[0], x[1]) * 0.5 + x[2]; });
}

void add_layouts(Table& t) {
  // Equal sizes on every axis, so that a mixed-up layout still has the right shape.
  const std::vector<Input> cubes = {real({5, 5, 5, 5}), real({5, 5, 3, 3}, -0.25, 0.25), real({5})};
  const auto same = [](Args x) { return conv(x[0], x[1], {}, {.padding = 1}); };
  t.add("conv, then a vector along each axis", 0, cubes, [same](Args x) {
    return (same(x) + x[2]) * reshape(x[2], {5, 1}) + reshape(x[2], {5, 1, 1}) -
           reshape(x[2], {5, 1, 1, 1});
  });
  t.add("conv, residual", 0, cubes,
        [same](Args x) { return tanh(same({tanh(same(x)), x[1]}) + x[0]); });
  t.add("conv, then rearranged", 0, cubes, [same](Args x) {
    const Tensor y = same(x);
    return Tensors{flatten(y, 1),
                   slice(y, 1, 1, 4),
                   concatenate({y, x[0]}, 1),
                   pad(y, {0, 1, 0, 2}, {0, 0, 1, 0}),
                   flip(y, 2),
                   transpose(y, 1, 3)};
  });
  t.add("conv, then reduced", 0, cubes, [same](Args x) {
    const Tensor y = same(x);
    return Tensors{mean(y, {2, 3}), sum(y, 1),           softmax(y, 1),         softmax(y, 3),
                   cumsum(y, 2),    layer_norm(y, x[2]), group_norm(y, 5, x[2])};
  });
  t.add("conv, then dropout and positions", 0, cubes, [same](Args x) {
    const UseGenerator same_draws(Generator(7));
    return dropout(same(x), 0.5) + reshape(arange(625, DType::F32), {5, 5, 5, 5}) / 512;
  });
  t.add("conv, of computed weights", 0, cubes, [same](Args x) {
    return same({x[0], transpose(x[1], 0, 1) * reshape(x[2], {5, 1, 1, 1})});
  });
  t.add("a small network", kOneType,
        {real({3, 2, 10, 10}), real({9, 2, 3, 3}), positive({9}), real({9}),
         real({4, 9 * 25}, -0.1, 0.1), indices({3}, 0, 4)},
        [](Args x) {
          const Tensor y = batch_norm(conv(x[0], x[1], {}, {.padding = 1}), {}, {}, x[2], x[3],
                                      {.training = true});
          return cross_entropy(linear(flatten(max_pool(relu(y), 2), 1), x[4]), x[5]);
        });
}

}  // namespace

void add_fusions(Table& table) {
  add_chains(table);
  add_reductions_in_company(table);
  add_epilogues(table);
  add_layouts(table);
}

}  // namespace impel::test
