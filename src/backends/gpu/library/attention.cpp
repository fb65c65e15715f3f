// Attention in cuDNN. It promises nothing of a query that sees no key, nor of what lies in the
// padding, so it is given neither.
#include <algorithm>
#include <cmath>

#include "backends/gpu/emit/regions.h"
#include "backends/gpu/library/builder.h"
#include "base/arithmetic.h"
#include "base/format.h"

namespace impel::gpu {
namespace {

using ir::AttentionAttrs;
using ir::Fn;
using ir::Layout;
using runtime::AttentionCall;
using Causal = AttentionCall::Causal;
using Operands = std::array<Operand, AttentionCall::kOperands>;
using enum AttentionCall::Operand;

constexpr int kAbsent = AttentionAttrs::kAbsent;

// Copies q, k and v, or their gradients, with zeros for the padded keys and for all the queries of
// a sample that has no key. Those of one shape share a kernel.
void clear_padding(WayBuilder& way, const Operand& lengths, std::span<const Operand, 3> from,
                   std::span<const Operand, 3> to) {
  for (size_t i = 0; i < from.size();) {
    const Shape& shape = from[i].shape();
    const DType dtype = from[i].dtype;
    Draft draft(shape);
    const Layout each_sample{shape, {lengths.layout.strides[0], 0, 0, 0}, lengths.layout.offset};
    const int length = draft.map(Fn::Cast, DType::I64, {draft.load(viewed(lengths, each_sample))});
    for (; i < from.size() && from[i].shape() == shape; ++i) {
      const int key = i == kQ ? draft.constant(0, DType::I64)
                              : draft.load({.dtype = DType::I64,
                                            .layout = {shape, {0, 1, 0, 0}},
                                            .source = Operand::Source::Positions});
      const int is_valid = draft.map(Fn::Less, DType::Bool, {key, length});
      draft.store(
          draft.map(Fn::Where, dtype, {is_valid, draft.load(from[i]), draft.constant(0, dtype)}),
          to[i]);
    }
    way.run(std::move(draft).finish());
  }
}

// A sample with no key is given one, of zeros, which makes its result zeros too.
void provide_padded(WayBuilder& way, const Launch& launch, const Operand& lengths,
                    Operands& operands) {
  for (const int i : {kQ, kK, kV}) {
    operands[i] = way.scratch(launch.inputs[i].dtype, launch.inputs[i].shape());
  }
  clear_padding(way, lengths, std::span(launch.inputs).first<3>(), std::span(operands).first<3>());

  for (const int i : {kQueryLengths, kKeyLengths}) {
    operands[i] = way.scratch(DType::I32, lengths.shape());
  }
  Draft draft(lengths.shape());
  const auto bound = [&](Fn fn, int value, int64_t limit) {
    return draft.map(fn, DType::I32, {value, draft.constant(limit, DType::I32)});
  };
  const int queries = draft.constant(operands[kQ].shape()[1], DType::I32);
  draft.store(draft.map(Fn::Copy, DType::I32, {queries}), operands[kQueryLengths]);
  draft.store(bound(Fn::Min, bound(Fn::Max, draft.load(lengths), 1), operands[kK].shape()[1]),
              operands[kKeyLengths]);
  way.run(std::move(draft).finish());
}

// The stride of an axis of size 1 may be anything, so it is given the dense one.
AttentionCall::Strides strides_of(const Operand& x) {
  Dims strides = Layout::dense(x.shape()).strides;
  for (int axis = 0; axis < 3; ++axis) {
    if (x.shape()[axis] > 1) strides[axis] = x.layout.strides[axis];
  }
  return {strides[0], strides[1], strides[2]};
}

bool is_readable(const Operand& x) {
  const auto [batch, sequence, head] = strides_of(x);
  const auto is_aligned = [&](int64_t step) {
    return alignment_of(step, x.dtype) >= kCudnnAlignment;
  };
  return x.layout.strides[3] == 1 && std::min({batch, sequence, head}) >= x.shape()[3] &&
         std::ranges::all_of(std::array{x.layout.offset, batch, sequence, head}, is_aligned);
}

AttentionCall call_for(const Launch& launch, const AttentionAttrs& attrs) {
  const Shape& q = launch.inputs[kQ].shape();
  const Shape& v = launch.inputs[kV].shape();
  AttentionCall call{.backward = launch.op == ir::Op::AttentionGrad,
                     .batch = q[0],
                     .heads = q[2],
                     .key_heads = v[2],
                     .queries = q[1],
                     .keys = v[1],
                     .depth = q[3],
                     .value_depth = v[3],
                     .scale = attrs.scale,
                     .padded = attrs.lengths != kAbsent,
                     .dropout = attrs.random == kAbsent ? 0 : attrs.dropout};
  if (!attrs.causal) return call;
  if (!attrs.from_end || call.queries == call.keys) {
    call.causal = Causal::TopLeft;
  } else if (call.queries > 1) {
    call.causal = Causal::BottomRight;
  }
  return call;
}

// With dropout it must be the same for both passes.
std::string refusal_of(const AttentionCall& call, const AttentionAttrs& attrs, DType dtype,
                       int architecture) {
  if (dtype == DType::F32) return "cuDNN's attention takes only bf16 and fp16";
  if (architecture < 80) return "cuDNN's attention needs sm_80 or later";
  const int64_t deepest = architecture == 90 ? 256 : 128;
  for (const int64_t depth : {call.depth, call.value_depth}) {
    if (depth % 8 == 0 && depth <= deepest) continue;
    return fmt::format("cuDNN takes depths that are multiples of 8 up to {}, not {}", deepest,
                       depth);
  }
  if (attrs.bias != kAbsent || attrs.mask != kAbsent) {
    return "a mask or a bias can hide a whole row, for which cuDNN promises no zeros";
  }
  if (attrs.causal && attrs.from_end && (call.padded || call.queries > call.keys)) {
    return "a causal mask from the end can hide a whole row, for which cuDNN promises no zeros";
  }
  if (call.causal == Causal::BottomRight && call.dropout > 0) {
    return "cuDNN takes no dropout with a causal mask from the end";
  }
  if (call.keys == 1 || (call.queries == 1 && (call.backward || call.dropout > 0))) {
    return "cuDNN takes no single key, and a single query only for inference";
  }
  if (!std::isfinite(call.scale) || call.scale <= 0) return "cuDNN takes only a positive scale";
  return "";
}

// Going backward it keeps q's gradient in f32, twice over on some cards. It also keeps k's and v's
// for each head of a group and, to be deterministic, that of every score.
int64_t workspace_for(const AttentionCall& call, bool backward, bool deterministic) {
  if (!backward) return kMiB;
  const int64_t queries = round_up(call.queries, 128);
  const int64_t keys = round_up(call.keys, 128);
  int64_t bytes = 8 * queries * (call.depth + 1);
  if (call.key_heads < call.heads) bytes += 4 * keys * (call.depth + call.value_depth);
  if (deterministic) bytes += 2 * queries * keys;
  return kMiB + call.batch * call.heads * bytes;
}

Operands provide_inputs(WayBuilder& way, const Launch& launch, const AttentionAttrs& attrs) {
  const auto packed = [&](const Operand& x) { return way.packed(x, x.dtype, kCudnnAlignment); };
  const std::vector<Operand>& in = launch.inputs;
  Operands operands{};
  if (attrs.lengths != kAbsent) {
    provide_padded(way, launch, in[attrs.lengths], operands);
  } else {
    for (const int i : {kQ, kK, kV}) operands[i] = is_readable(in[i]) ? in[i] : packed(in[i]);
  }
  if (attrs.random != kAbsent) {
    const Operand& random = in[attrs.random];
    operands[kSeed] = packed(viewed(random, random.layout.window({1}, {0}, {1})));
    operands[kOffset] = packed(viewed(random, random.layout.window({1}, {1}, {1})));
  }
  if (launch.op == ir::Op::AttentionGrad) {
    operands[kOut] = packed(in.end()[-3]);
    operands[kStats] = packed(in.end()[-2]);
    operands[kOutGrad] = packed(in.end()[-1]);
  }
  return operands;
}

}  // namespace

Ways attention_ways(const Launch& launch, const LibraryOptions& options) {
  const auto& attrs = std::get<AttentionAttrs>(launch.attrs);
  AttentionCall call = call_for(launch, attrs);
  std::string refusal = refusal_of(call, attrs, launch.inputs[kQ].dtype, options.architecture);
  if (!refusal.empty()) return {.refusal = std::move(refusal)};

  WayBuilder way(launch, options);
  Operands operands = provide_inputs(way, launch, attrs);
  std::ranges::copy(launch.outputs, operands.begin() + (call.backward ? kQGrad : kOut));
  call.q = strides_of(operands[kQ]);
  call.k = strides_of(operands[kK]);
  call.v = strides_of(operands[kV]);
  if (call.dropout > 0) {
    call.other_workspace_bytes = workspace_for(call, !call.backward, options.deterministic);
  }
  way.call(call, workspace_for(call, call.backward, options.deterministic), operands);
  if (call.backward && call.padded) {
    const auto grads = std::span(launch.outputs).first<3>();
    clear_padding(way, launch.inputs[attrs.lengths], grads, grads);
  }
  return {.ways = {std::move(way).finish()}};
}

}  // namespace impel::gpu
