#include "tensor/program_info.h"

#include <algorithm>
#include <cmath>

#include "ir/op_record.h"
#include "ir/region.h"

namespace impel::detail {
namespace {

using compiler::Launch;
using compiler::Operand;
using compiler::Plan;
using ir::Op;

// About how many additions' time it takes, on any device.
int64_t weight_of(ir::Fn fn) {
  using enum ir::Fn;
  if (fn == Copy) return 0;
  if (fn == Sqrt || fn == Div) return 3;
  if (fn >= Exp && fn <= GeluTanh) return 8;
  if (fn == RandomBits || fn == Uniform) return 16;
  return fn == FloorDiv || fn == Remainder || fn == Pow ? 64 : 1;
}

int64_t scalar_work_of(const ir::Region& region) {
  using Kind = ir::Instruction::Kind;
  const int64_t elements = region.domain.elements();
  int64_t work = 0;
  for (const ir::Instruction& line : region.body) {
    const int64_t points = line.per_row ? region.row_shape().elements() : elements;
    if (line.kind == Kind::Reduce) work += elements;
    work += line.kind == Kind::Map ? weight_of(line.fn) * points : points;
  }
  return work;
}

void describe_matmul(const Shape& a, const Shape& b, LaunchCost& cost) {
  cost.kind = LaunchCost::Kind::Matmul;
  cost.count = a.with_dim(-1, 1).with_dim(-2, 1).elements();
  cost.rows = a[-2];
  cost.depth = a[-1];
  cost.columns = b[-1];
}

void describe_convolution(Op op, const ir::ConvAttrs& conv, LaunchCost& cost) {
  const int64_t taps = conv.w.with_dim(0, 1).with_dim(1, 1).elements();
  const int64_t in = conv.w[1];
  const int64_t out = conv.w[0] / conv.groups;
  cost.kind = LaunchCost::Kind::Convolution;
  cost.count = conv.groups;
  cost.rows = conv.y.with_dim(-1, 1).elements();
  cost.depth = taps * (op == Op::ConvInputGrad ? out : in);
  cost.columns = op == Op::ConvInputGrad ? in : out;
  if (op == Op::ConvWeightGrad) std::swap(cost.rows, cost.depth);
}

void describe_attention(const Launch& launch, LaunchCost& cost) {
  const Shape& q = launch.inputs[0].shape();
  const auto& options = std::get<ir::AttentionAttrs>(launch.attrs);
  cost.kind = LaunchCost::Kind::Attention;
  cost.count = q[0] * q[2];
  cost.rows = q[1];
  cost.depth = q[3];
  cost.columns = launch.inputs[1].shape()[1];
  // Kernels skip whole blocks of scores, so short texts gain little.
  constexpr double kBlock = 64;
  const bool is_triangle = options.causal && cost.rows == cost.columns && cost.rows > 0;
  const double share =
      is_triangle ? std::min(1.0, 0.5 + kBlock / 2 / static_cast<double>(cost.rows)) : 1;
  const auto part = [&](int64_t whole) {
    return static_cast<int64_t>(share * static_cast<double>(whole));
  };
  cost.product_flops = part(cost.flops);
  cost.scalar_work =
      part(cost.count * cost.rows * cost.columns) *
      (weight_of(ir::Fn::Exp) + (options.dropout > 0 ? weight_of(ir::Fn::Uniform) : 0));
}

void describe_collective(const Launch& launch, LaunchCost& cost) {
  const auto& collective = std::get<ir::CollectiveAttrs>(launch.attrs);
  const bool starts = launch.op == Op::Collective;
  cost.kind = starts ? LaunchCost::Kind::Collective : LaunchCost::Kind::Wait;
  cost.count = collective.ranks->size;
  if (starts) cost.op = name_of(collective.exchange);
  for (size_t i = 0; i < launch.outputs.size(); ++i) {
    cost.rows +=
        std::max(launch.inputs[i].shape().elements(), launch.outputs[i].shape().elements());
  }
}

LaunchCost cost_of(const Launch& launch) {
  LaunchCost cost{.flops = launch.cost.flops,
                  .bytes = launch.cost.bytes,
                  .phase = static_cast<LaunchCost::Phase>(launch.phase)};
  Op op = launch.op;
  const ir::Attrs* attrs = &launch.attrs;
  if (op == Op::Fused) {
    const ir::Region& region = ir::region_of(launch.attrs);
    cost.scalar_work = scalar_work_of(region);
    if (!region.product) {
      constexpr std::array<std::string_view, 3> kNames{"map", "reduce", "row"};
      cost.op = kNames.at(static_cast<size_t>(region.kind));
      cost.rows = region.domain.elements();
      return cost;
    }
    op = region.product->op;
    attrs = &region.product->attrs;
  }
  cost.op = ir::record(op).name;
  if (is_between_ranks(launch)) {
    describe_collective(launch, cost);
    return cost;
  }
  if (op == Op::Attention || op == Op::AttentionGrad) {
    describe_attention(launch, cost);
    return cost;
  }
  if (op == Op::Matmul) {
    describe_matmul(launch.inputs[0].shape(), launch.inputs[1].shape(), cost);
  } else if (op == Op::CompactMatmul) {
    describe_matmul(launch.inputs[0].shape(), launch.outputs[0].shape(), cost);
  } else if (const auto* conv = std::get_if<ir::ConvAttrs>(attrs)) {
    describe_convolution(op, *conv, cost);
  } else {
    const Operand& written = op == Op::Put ? launch.inputs[1] : launch.outputs.front();
    cost.scalar_work = cost.rows = written.shape().elements();
  }
  cost.product_flops = 2 * cost.count * cost.rows * cost.depth * cost.columns;
  return cost;
}

// An operand is cold if more than the cache holds has passed through since it was last used. Steps
// follow one another, so a first round sets the scene for the second.
void find_cold_bytes(const Plan& plan, int64_t cache_bytes, std::vector<LaunchCost>& costs) {
  std::vector<int64_t> last_use(plan.first_temporary() + plan.temporaries.size());
  int64_t passed = 0;
  for (size_t turn = 0; turn < 2 * costs.size(); ++turn) {
    const Launch& launch = plan.launches[turn % costs.size()];
    LaunchCost& cost = costs[turn % costs.size()];
    int64_t cold = 0;
    for (const std::vector<Operand>* operands : {&launch.inputs, &launch.outputs}) {
      for (const Operand& operand : *operands) {
        if (operand.source != Operand::Source::Buffer) continue;
        if (passed + cost.bytes - last_use[operand.buffer] <= cache_bytes) continue;
        cold += operand.layout.distinct_elements() * size_of(operand.dtype);
      }
    }
    for (const std::vector<Operand>* operands : {&launch.inputs, &launch.outputs}) {
      for (const Operand& operand : *operands) {
        if (operand.source == Operand::Source::Buffer) last_use[operand.buffer] = passed;
      }
    }
    cost.cold_bytes = std::min(cold, cost.bytes);
    passed += cost.bytes;
  }
}

void find_live_bytes(const Plan& plan, ProgramInfo& info) {
  if (plan.launches.empty()) return;
  std::vector<int64_t> changes(plan.launches.size() + 1);
  for (const compiler::Temporary& buffer : plan.temporaries) {
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }
  int64_t live = 0;
  for (size_t i = 0; i < info.costs.size(); ++i) info.costs[i].live_bytes = live += changes[i];

  const auto peak = std::ranges::max_element(info.costs, {}, &LaunchCost::live_bytes);
  const auto now = static_cast<int>(peak - info.costs.begin());
  for (int i = 0; i < std::ssize(plan.temporaries); ++i) {
    const auto& [bytes, first, last, offset] = plan.temporaries[i];
    if (first > now || last < now) continue;
    const LaunchCost& reader = info.costs[last];
    if (plan.launches[now].workspace == plan.first_temporary() + i) {
      info.workspace_bytes = bytes;
    } else if (reader.phase == LaunchCost::Phase::Update && reader.op == "map") {
      info.gradient_bytes += bytes;
    }
  }
}

}  // namespace

ProgramInfo info_of(const runtime::Program& program) {
  const Plan& plan = program.plan();
  const int64_t arguments = runtime::total_bytes(std::span(plan.inputs).first(plan.arguments));
  ProgramInfo info{
      .launches = std::ssize(plan.launches),
      .variable_bytes = runtime::total_bytes(plan.inputs) - arguments + program.packed_bytes(),
      .argument_bytes =
          arguments + runtime::total_bytes(plan.results) + program.executable().own_bytes(),
      .arena_bytes = plan.arena_bytes,
      .peak_live_bytes = plan.peak_live_bytes,
      .replays = program.executable().replays()};
  for (const Launch& launch : plan.launches) {
    info.flops += launch.cost.flops;
    info.bytes_moved += launch.cost.bytes;
    info.needs_host = info.needs_host || launch.op == Op::Host;
    const double share = program.executable().share_of_flops(info.costs.size());
    LaunchCost& cost = info.costs.emplace_back(cost_of(launch));
    cost.product_flops = std::llround(share * static_cast<double>(cost.product_flops));
  }
  find_cold_bytes(plan, program.cache_bytes(), info.costs);
  find_live_bytes(plan, info);
  return info;
}

}  // namespace impel::detail
