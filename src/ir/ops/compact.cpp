// Products whose operands take fewer bits than f32.
#include "ir/compact.h"

#include <algorithm>

#include "ir/coding.h"
#include "ir/ops/records.h"

namespace impel::ir {
namespace {

int64_t depth_of(const Value& codes) {
  return codes.shape()[-1] * (coding_of(codes.dtype()) == Coding::Int4 ? 2 : 1);
}

Types infer_compact_matmul(const Values& in, const Attrs& /*attrs*/) {
  const Shape& x = in[0].shape();
  const int64_t rows = in[1].shape()[0];
  expect(in[0].dtype() == DType::F32 && x.rank() == 2 && in[1].rank() == 2, "matrices");
  expect(x[1] == depth_of(in[1]) && x[1] % kCodingGroup == 0, "the same whole groups in both");
  const TensorType scales{DType::BF16, {rows, x[1] / kCodingGroup}};
  expect(in[1].dtype() == DType::BF16 ? in.size() == 2 : in.size() == 3 && in[2].type() == scales,
         "a scale for each group of integers");
  return {{DType::F32, {x[0], rows}}};
}

int64_t compact_matmul_flops(const Node& node) {
  return 2 * node.types[0].shape.elements() * node.inputs[0].shape()[1];
}

Values decompose_compact_matmul(const Values& in, const Attrs& /*attrs*/) {
  return {matmul(in[0], transpose(decode_weights(in[1], in.size() > 2 ? in[2] : Value{})))};
}

Types infer_integer_conv(const Values& in, const Attrs& attrs) {
  const auto& conv = std::get<ConvAttrs>(attrs);
  expect(in[0].shape() == conv.x && in[1].shape() == conv.w && conv.groups == 1,
         "the recorded shapes, in one group");
  return {{DType::F32, conv.y}};
}

// The convolution that a product of matrices is: each row is a pixel.
ConvAttrs pointwise(int64_t rows, int64_t depth, int64_t columns) {
  return {{1, rows, depth}, {columns, depth, 1}, {1, rows, columns}, {1}, {0}, {1}, 1};
}

Values decompose_integer_conv(const Values& in, const Attrs& attrs) {
  const auto& conv = std::get<ConvAttrs>(attrs);
  const Value x = cast(in[0], DType::F32);
  const Value w = cast(in[1], DType::F32);
  const bool is_matmul = conv == pointwise(conv.x[1], conv.w[1], conv.w[0]);
  const Value columns = is_matmul ? transpose(reshape(w, {1, conv.w[0], conv.w[1]})) : Value{};
  // Its sums would overflow a half type, and mixed precision leaves this phase's products in f32.
  const PhaseScope exact(Phase::Update);
  return {is_matmul ? matmul(x, columns) : make(Op::Conv, {x, w}, attrs)};
}

// The same views of the 8-bit integers that `x` was cast from, if it was.
Value before_cast(const Value& x) {
  if (is_view(x->op)) return rebuild(*x.node, {before_cast(x->inputs[0])})[0];
  const bool is_cast = x->op == Op::Map && x->get<MapAttrs>().fn == Fn::Cast;
  return is_cast && is_integer(x->inputs[0].dtype()) && size_of(x->inputs[0].dtype()) == 1
             ? x->inputs[0]
             : x;
}

}  // namespace

Value decode_weights(const Value& codes, const Value& scales) {
  Value values = cast(codes, DType::F32);
  if (!scales) return values;
  const int64_t groups = scales.shape().elements();
  values = reshape(values, {groups, codes.shape()[-1] / scales.shape()[-1]});
  if (coding_of(codes.dtype()) == Coding::Int4) {
    const Value high = map(Fn::Floor, {values / 16});
    values = make(Op::Concat, {values - 16 * high, high}, AxisAttrs{1}) - 8;
  }
  return reshape(values * reshape(cast(scales, DType::F32), {groups, 1}),
                 codes.shape().with_dim(-1, depth_of(codes)));
}

Value as_integer_product(const Value& y) {
  if (is_view(y->op)) return rebuild(*y.node, {as_integer_product(y->inputs[0])})[0];
  if (y.dtype() != DType::F32 || y.shape().elements() == 0) return y;
  if (y->op == Op::Conv && y->get<ConvAttrs>().groups == 1) {
    return make(Op::IntegerConv, {before_cast(y->inputs[0]), before_cast(y->inputs[1])}, y->attrs);
  }
  if (y->op != Op::Matmul || y.rank() != 2) return y;
  const ConvAttrs conv = pointwise(y.shape()[0], y->inputs[0].shape()[1], y.shape()[1]);
  const Value w = reshape(transpose(before_cast(y->inputs[1])), conv.w);
  return reshape(make(Op::IntegerConv, {reshape(before_cast(y->inputs[0]), conv.x), w}, conv),
                 y.shape());
}

const OpRecord compact_matmul_op{.name = "compact_matmul",
                                 .infer = infer_compact_matmul,
                                 .flops = compact_matmul_flops,
                                 .decompose = decompose_compact_matmul};
const OpRecord integer_conv_op{.name = "integer_conv",
                               .infer = infer_integer_conv,
                               .flops = conv_flops,
                               .decompose = decompose_integer_conv};

}  // namespace impel::ir
