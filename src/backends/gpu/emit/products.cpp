// One tiled matrix product. A convolution is that product, with its windows read where they lie.
#include "backends/gpu/emit/writer.h"
#include "base/arithmetic.h"
#include "ir/build.h"

namespace impel::gpu {
namespace {

constexpr int64_t kTile = 64;

// [m, k] x [k, n], for each `batch`. The code sets `value` to a[i, j] or to b[j, column], or stores
// it as the result's [i, column].
struct Product {
  int64_t batches;
  int64_t m;
  int64_t n;
  int64_t k;
  // Whether neighbours along k are neighbours in memory, which decides how threads share a tile.
  bool a_along_k;
  bool b_along_k;
  std::string load_a;
  std::string load_b;
  std::string store;
};

// A group makes 64 x 64 of the result, and a thread 4 x 4. Each 16 steps are summed on their own
// first, which keeps a long sum's rounding small.
Emitted write_product(Writer out, const Product& product) {
  out.let("m", product.m);
  out.let("n", product.n);
  out.let("k", product.k);
  out.let("a_along_k", product.a_along_k ? 1 : 0);
  out.let("b_along_k", product.b_along_k ? 1 : 0);
  out.set_groups(product.batches * ceil_div(product.m, kTile) * ceil_div(product.n, kTile));
  out.line(R"(SHARED float a_tile[16][65];
SHARED float b_tile[16][65];
const I tiles_across = (n + 63) / 64;
const I tiles_down = (m + 63) / 64;
const I left = GROUP % tiles_across * 64;
const I top = GROUP / tiles_across % tiles_down * 64;
const I batch = GROUP / tiles_across / tiles_down;
float totals[16];
for (int t = 0; t < 16; ++t) totals[t] = 0;
for (I done = 0; done < k; done += 16) {{
  for (int t = THREAD; t < 1024; t += THREADS) {{
    const int deep = a_along_k ? t % 16 : t / 64;
    const int wide = a_along_k ? t / 16 : t % 64;
    const I i = top + wide;
    const I j = done + deep;
    float value = 0;
    if (i < m && j < k) {{ {} }}
    a_tile[deep][wide] = value;
  }}
  for (int t = THREAD; t < 1024; t += THREADS) {{
    const int deep = b_along_k ? t % 16 : t / 64;
    const int wide = b_along_k ? t / 16 : t % 64;
    const I column = left + wide;
    const I j = done + deep;
    float value = 0;
    if (column < n && j < k) {{ {} }}
    b_tile[deep][wide] = value;
  }}
  BARRIER();
  float sums[16];
  for (int t = 0; t < 16; ++t) sums[t] = 0;
  for (int deep = 0; deep < 16; ++deep) {{
    for (int t = 0; t < 16; ++t) {{
      sums[t] += a_tile[deep][THREAD / 16 + t / 4 * 16] * b_tile[deep][THREAD % 16 + t % 4 * 16];
    }}
  }}
  for (int t = 0; t < 16; ++t) totals[t] += sums[t];
  BARRIER();
}}
for (int t = 0; t < 16; ++t) {{
  const I i = top + THREAD / 16 + t / 4 * 16;
  const I column = left + THREAD % 16 + t % 4 * 16;
  const float value = totals[t];
  if (i < m && column < n) {{ {} }}
}})",
           product.load_a, product.load_b, product.store);
  return {{std::move(out).finish()}};
}

class Windows {
 public:
  Windows(Writer& out, const ir::ConvAttrs& conv) : axes_(conv.x.rank() - 2) {
    for (int axis = 0; axis < axes_; ++axis) {
      const auto let = [&](std::string_view name, int64_t value) {
        out.let(fmt::format("{}{}", name, axis), value);
      };
      let("x_size", conv.x[axis + 1]);
      let("y_size", conv.y[axis + 1]);
      let("w_size", conv.w[axis + 2]);
      let("stride", conv.stride[axis]);
      let("padding", conv.padding[axis]);
      let("dilation", conv.dilation[axis]);
    }
  }

  // Code that loads channel `index` % depth of the pixel that `pixel` meets at tap `index` / depth.
  [[nodiscard]] std::string load_x(std::string_view pixel, std::string_view index) const {
    return load("x", pixel, index, R"(
const I place = pixel % y_size{0} * stride{0} + tap % w_size{0} * dilation{0} - padding{0};
inside = inside && place >= 0 && place < x_size{0};
source += place * scale;
scale *= x_size{0};
pixel /= y_size{0};)");
  }

  [[nodiscard]] std::string load_y(std::string_view pixel, std::string_view index) const {
    return load("y", pixel, index, R"(
const I place = pixel % x_size{0} + padding{0} - tap % w_size{0} * dilation{0};
inside = inside && place >= 0 && place % stride{0} == 0 && place / stride{0} < y_size{0};
source += place / stride{0} * scale;
scale *= y_size{0};
pixel /= x_size{0};)");
  }

 private:
  [[nodiscard]] std::string load(std::string_view array, std::string_view pixel,
                                 std::string_view index, std::string_view along_axis) const {
    std::string code = fmt::format(
        "I pixel = {};\nI tap = {} / {}_depth;\nI source = 0;\nI scale = 1;\nint inside = 1;\n",
        pixel, index, array);
    for (int axis = axes_ - 1; axis >= 0; --axis) {
      code += "{" + fmt::format(fmt::runtime(along_axis), axis);
      code += fmt::format("\ntap /= w_size{};\n}}\n", axis);
    }
    return code +
           fmt::format(
               "if (inside) value = "
               "{0}[((pixel * scale + source) * groups + batch) * {0}_depth + {1} % {0}_depth];",
               array, index);
  }

  int axes_;
};

}  // namespace

Emitted emit_matmul(const Launch& launch) {
  Writer out(launch);
  const auto declare = [&](std::string_view name, const Operand& operand) {
    const ir::Layout& layout = operand.layout;
    out.pointer(name, operand);
    out.let(fmt::format("{}_row", name), layout.strides.end()[-2]);
    out.let(fmt::format("{}_column", name), layout.strides.back());
    return out.offset(layout.permuted(ir::axes_between(0, layout.shape.rank() - 2)), "batch");
  };
  const Operand& a = launch.inputs[0];
  const Operand& b = launch.inputs[1];
  const Shape& result = launch.outputs[0].shape();
  out.pointer("c", launch.outputs[0]);
  const Product product{
      .batches = result.elements() / result[-2] / result[-1],
      .m = result[-2],
      .n = result[-1],
      .k = a.shape()[-1],
      .a_along_k = a.layout.strides.back() == 1,
      .b_along_k = b.layout.strides.back() != 1,
      .load_a = fmt::format("value = a[{} + i * a_row + j * a_column];", declare("a", a)),
      .load_b = fmt::format("value = b[{} + j * b_row + column * b_column];", declare("b", b)),
      .store = "c[(batch * m + i) * n + column] = value;"};
  return write_product(std::move(out), product);
}

// The groups of channels are the batches.
Emitted emit_conv(const Launch& launch) {
  const auto& conv = std::get<ir::ConvAttrs>(launch.attrs);
  const int64_t x_depth = conv.w[1];
  const int64_t y_depth = conv.w[0] / conv.groups;
  const int64_t taps = conv.w.elements() / conv.w[0] / x_depth;
  const int64_t y_pixels = conv.y.elements() / conv.y[-1];
  Writer out(launch);
  out.let("groups", conv.groups);
  out.let("x_depth", x_depth);
  out.let("y_depth", y_depth);
  out.let("taps", taps);
  const Windows windows(out, conv);
  const auto name = [&](std::string_view first, std::string_view second, std::string_view result) {
    out.pointer(first, launch.inputs[0]);
    out.pointer(second, launch.inputs[1]);
    out.pointer(result, launch.outputs[0]);
  };

  if (launch.op == ir::Op::Conv) {
    name("x", "w", "y");
    return write_product(
        std::move(out),
        {conv.groups, y_pixels, y_depth, taps * x_depth, true, true, windows.load_x("i", "j"),
         "value = w[((batch * n + column) * x_depth + j % x_depth) * taps + j / x_depth];",
         "y[(i * groups + batch) * n + column] = value;"});
  }
  if (launch.op == ir::Op::ConvInputGrad) {
    name("y", "w", "x");
    return write_product(
        std::move(out),
        {conv.groups, conv.x.elements() / conv.x[-1], x_depth, taps * y_depth, true, false,
         windows.load_y("i", "j"),
         "value = w[((batch * y_depth + j % y_depth) * n + column) * taps + j / y_depth];",
         "x[(i * groups + batch) * n + column] = value;"});
  }
  name("x", "y", "w");
  return write_product(
      std::move(out),
      {conv.groups, y_depth, taps * x_depth, y_pixels, false, false,
       "value = y[(j * groups + batch) * m + i];", windows.load_x("j", "column"),
       "w[((batch * m + i) * x_depth + column % x_depth) * taps + column / x_depth] = value;"});
}

}  // namespace impel::gpu
