#include "compiler/pipeline.h"

#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "compiler/passes.h"
#include "compiler/plan_memory.h"

namespace impel::compiler {
namespace {

std::optional<DType> half_type(Precision precision) {
  if (precision == Precision::Bf16) return DType::BF16;
  if (precision == Precision::Fp16) return DType::F16;
  return std::nullopt;
}

// A packed copy may be four times as large as its weights.
bool has_room_to_pack(const Graph& graph, const Target& target) {
  int64_t bytes = 0;
  for (const ir::Value& input : graph.inputs) bytes += input.type().bytes();
  return 6 * bytes <= target.memory_bytes;
}

}  // namespace

Plan build_plan(Graph graph, const Target& target, WorkspaceSize workspace_size,
                const PipelineOptions& options) {
  const auto run = [&](std::string_view name, const auto& pass, const auto&... arguments) {
    try {
      Graph next = pass(graph, arguments...);
      const bool is_new = name == "trace" || next.nodes != graph.nodes ||
                          next.inputs != graph.inputs || next.outputs() != graph.outputs();
      graph = std::move(next);
      if (options.verify && is_new) ir::verify(graph);
    } catch (const Error& error) {
      // The graph was checked as it was built, so the fault is ours.
      fail<InternalError>("internal error in the pass '{}': {}", name, error.what());
    }
    if (options.on_pass) options.on_pass(name, to_string(graph));
  };
  const bool optimize = options.optimize && !target.literal;
  const std::optional<DType> half = half_type(options.precision);

  run("trace", std::identity{});
  run("decompose", decompose, target);
  if (std::ranges::count(graph.nodes, ir::Op::Collective, &ir::Node::op) > 0) {
    run("order_collectives", order_collectives);
  }
  if (!target.literal) {
    if (!half) run("widen", widen, target, false);
    run("remove_empty", remove_empty);
  }
  if (optimize) {
    run("merge_duplicates", merge_duplicates);
    run("simplify", simplify);
    run("join_products", join_products);
    run("sink_permutes", sink_permutes);
    run("merge_duplicates", merge_duplicates);
    run("sink_unpooling", sink_unpooling);
    run("repeat_trifles", repeat_trifles);
  }
  if (optimize && target.tensor_cores && options.precision != Precision::Fp32) {
    run("pad_products", pad_products, half.value_or(DType::F32), options.least_padded_flops);
  }
  run("insert_copies", insert_copies, target);
  // This late, no pass is left that would undo the rounding or keep a wide copy alive.
  if (half) run("set_precision", set_precision, target, *half);
  if (half && !target.literal) run("widen", widen, target, true);
  if (!target.literal) run("fuse", fuse, target, optimize);
  if (!target.literal && options.recompute != Recompute::None) {
    run("recompute", recompute, options.recompute);
  }
  if (optimize) run("schedule", schedule, target);

  const bool packs = options.pack_weights && has_room_to_pack(graph, target);
  Plan plan = lower(graph, workspace_size, packs ? options.arguments : graph.inputs.size());
  plan.arguments = options.arguments;
  plan_memory(plan, target.alignment);
  return plan;
}

}  // namespace impel::compiler
