#include "ir/ops/records.h"

namespace impel::ir {

const OpRecord& record(Op op) {
  switch (op) {
    case Op::Input: return input_op;
    case Op::Data: return data_op;
    case Op::Constant: return constant_op;
    case Op::Iota: return iota_op;
    case Op::Reshape: return reshape_op;
    case Op::Permute: return permute_op;
    case Op::Broadcast: return broadcast_op;
    case Op::Slice: return slice_op;
    case Op::Map: return map_op;
    case Op::Reduce: return reduce_op;
    case Op::Cumsum: return cumsum_op;
    case Op::TopK: return top_k_op;
    case Op::Pad: return pad_op;
    case Op::Concat: return concat_op;
    case Op::Gather: return gather_op;
    case Op::ScatterAdd: return scatter_add_op;
    case Op::Matmul: return matmul_op;
    case Op::Conv: return conv_op;
    case Op::ConvInputGrad: return conv_input_grad_op;
    case Op::ConvWeightGrad: return conv_weight_grad_op;
    case Op::MaxPool: return max_pool_op;
    case Op::Resample: return resample_op;
    case Op::Host: return host_op;
    case Op::Collective: return collective_op;
    case Op::Wait: return wait_op;
    case Op::Mark: return mark_op;
    case Op::StopGradient: return stop_gradient_op;
    case Op::Custom: return custom_op;
    case Op::Softmax: return softmax_op;
    case Op::LogSoftmax: return log_softmax_op;
    case Op::Normalize: return normalize_op;
    case Op::CrossEntropy: return cross_entropy_op;
    case Op::Attention: return attention_op;
    case Op::AttentionGrad: return attention_grad_op;
    case Op::CompactMatmul: return compact_matmul_op;
    case Op::IntegerConv: return integer_conv_op;
    case Op::Put: return put_op;
    case Op::Fused: break;
  }
  return fused_op;
}

}  // namespace impel::ir
