// What the families of ops share.
#pragma once
#include "base/fail.h"
#include "base/format.h"
#include "ir/build.h"
#include "ir/op_record.h"

namespace impel::ir {

extern const OpRecord input_op, data_op, constant_op, iota_op;
extern const OpRecord reshape_op, permute_op, broadcast_op, slice_op, pad_op, concat_op;
extern const OpRecord map_op;
extern const OpRecord reduce_op, cumsum_op, top_k_op;
extern const OpRecord gather_op, scatter_add_op, put_op, max_pool_op, resample_op;
extern const OpRecord matmul_op, conv_op, conv_input_grad_op, conv_weight_grad_op;
extern const OpRecord compact_matmul_op, integer_conv_op;
extern const OpRecord host_op, mark_op, stop_gradient_op, custom_op, fused_op;
extern const OpRecord softmax_op, log_softmax_op, normalize_op, cross_entropy_op;
extern const OpRecord attention_op, attention_grad_op;
extern const OpRecord collective_op, wait_op;

/// For what the front end has already seen to, so that only a faulty pass can break it.
inline void expect(bool holds, std::string_view what) {
  if (!holds) fail<InternalError>("malformed node: expected {}", what);
}

inline Types same_as_input(const Values& in, const Attrs& /*attrs*/) { return {in[0].type()}; }

inline int64_t conv_flops(const Node& node) {
  const auto& conv = node.get<ConvAttrs>();
  return 2 * conv.y.elements() * conv.w.with_dim(0, 1).elements();
}

/// `kCost` operations for each element of the first input.
template <int kCost>
int64_t per_element(const Node& node) {
  return kCost * node.inputs[0].shape().elements();
}

}  // namespace impel::ir
