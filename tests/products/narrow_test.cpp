// Matrix products whose operands take fewer bits than f32.
#include <fmt/core.h>

#include "backends/cpu/products/compact_matmul.h"
#include "backends/cpu/products/half_matmul.h"
#include "base/half.h"
#include "base/random_bits.h"
#include "products/each_target.h"
#include "products/harness.h"

namespace impel::cpu {
namespace {

using ir::Coding;

// Rounds `floats` to bf16, and gives their bits.
std::vector<uint16_t> make_halves(const Buffer& floats) {
  std::vector<uint16_t> halves;
  for (float& x : floats.values()) x = widen_bf16(halves.emplace_back(narrow_bf16(x)));
  return halves;
}

Expected product_of(GemmSize size, const float* a, Strides2 in_a, const float* b, Strides2 in_b) {
  Expected want(size.m * size.n);
  for (int64_t i = 0; i < size.m * size.n; ++i) {
    want.add_dot(i, a + i / size.n * in_a.row, in_a.column, b + i % size.n * in_b.column, in_b.row,
                 size.k);
  }
  return want;
}

void check_compact(Coding coding, GemmSize size) {
  SCOPED_TRACE(
      fmt::format("coding {}, {} x {} x {}", static_cast<int>(coding), size.m, size.n, size.k));
  const int64_t count = size.n * size.k;
  const Buffer x = Buffer::random(size.m * size.k, 1);
  const Buffer weights = Buffer::random(count, 2);
  const Buffer scales = Buffer::random(count / ir::kCodingGroup, 3);
  const std::vector<uint16_t> half_weights = make_halves(weights);
  const std::vector<uint16_t> half_scales = make_halves(scales);
  std::vector<uint8_t> codes(count);
  for (int64_t i = 0; i < count; ++i) codes[i] = static_cast<uint8_t>(random_bits(4, i));
  for (int64_t i = 0; i < count && coding != Coding::Bf16; ++i) {
    const int both = codes[i / 32 * 16 + i % 16];
    const int code = coding == Coding::Int8 ? static_cast<int8_t>(codes[i])
                                            : (i % 32 < 16 ? both % 16 : both / 16) - 8;
    weights.data()[i] = static_cast<float>(code) * scales.data()[i / 32];
  }
  const CompactRows rows{
      coding,
      coding == Coding::Bf16 ? reinterpret_cast<const uint8_t*>(half_weights.data()) : codes.data(),
      half_scales.data(), size.k};
  const Expected want = product_of(size, x.data(), {size.k, 1}, weights.data(), {1, size.k});
  on_each_target([&] {
    check_kernel(
        want, 0, [&](int threads) { return compact_matmul_workspace(size, threads); },
        [&](float* c, Epilogue, Resources resources) {
          compact_matmul(size, x.data(), rows, c, resources);
        });
  });
}

TEST(CompactMatmul, EachCodingForFewRowsAndMany) {
  for (const Coding coding : {Coding::Bf16, Coding::Int8, Coding::Int4}) {
    for (const GemmSize size : {GemmSize{1, 1, 32}, {1, 701, 160}, {7, 37, 96}, {13, 67, 1120}}) {
      check_compact(coding, size);
    }
  }
}

TEST(HalfMatmul, EachLayoutAndAnOddDepth) {
  if (!can_multiply(Elements::Halves)) GTEST_SKIP() << "this processor has no bf16 dot products";
  for (const GemmSize size : {GemmSize{16, 16, 16}, {17, 70, 33}, {80, 131, 301}}) {
    const auto [m, n, k] = size;
    const Buffer a = Buffer::random(2 * m * k, 1);
    const Buffer b = Buffer::random(2 * k * n, 2);
    const std::vector<uint16_t> a_halves = make_halves(a);
    const std::vector<uint16_t> b_halves = make_halves(b);
    for (const Strides2 in_a : {Strides2{k, 1}, {1, m}, {2 * k, 2}}) {
      for (const Strides2 in_b : {Strides2{n, 1}, {1, k}, {0, 1}}) {
        const MatmulProblem problem{m, n, k, {}, {in_a.row, in_a.column}, {in_b.row, in_b.column}};
        check_kernel(
            product_of(size, a.data(), in_a, b.data(), in_b), n,
            [&](int threads) { return half_matmul_workspace(problem, threads); },
            [&](float* c, Epilogue epilogue, Resources resources) {
              half_matmul(problem, a_halves.data(), b_halves.data(), c, epilogue, resources);
            });
      }
    }
  }
}

}  // namespace
}  // namespace impel::cpu
