#include "tensor/evaluate.h"

#include <algorithm>
#include <list>
#include <unordered_set>

#include "base/fail.h"
#include "runtime/program.h"

namespace impel::detail {
namespace {

constexpr size_t kMostCachedPrograms = 64;
// Graphs this large are seldom seen twice, and would be dear to keep.
constexpr size_t kMostNodes = 20'000;

struct Cached {
  std::string target;
  ir::Graph graph;
  std::shared_ptr<runtime::Program> program;
};

// A user's op is new each time, and may hold tensors that the cache should not keep alive.
bool is_worth_keeping(const ir::Graph& graph) {
  return graph.nodes.size() <= kMostNodes &&
         std::ranges::none_of(graph.nodes, [](const ir::NodePtr& node) {
           return node->op == ir::Op::Custom || node->op == ir::Op::Host ||
                  node->op == ir::Op::Collective;
         });
}

std::shared_ptr<runtime::Program> program_for(const ir::Graph& graph) {
  thread_local std::list<Cached> cache;  // The latest first.
  const auto backend = backend_for(default_device());
  const std::string& target = backend->target().name;
  const auto found = std::ranges::find_if(cache, [&](const Cached& entry) {
    return entry.target == target && same_structure(entry.graph, graph);
  });
  if (found != cache.end()) {
    cache.splice(cache.begin(), cache, found);
    return found->program;
  }
  auto program = std::make_shared<runtime::Program>(graph, *backend, compiler::PipelineOptions{});
  if (is_worth_keeping(graph)) cache.push_front({target, graph, program});
  if (cache.size() > kMostCachedPrograms) cache.pop_back();
  return program;
}

}  // namespace

Capture capture(const ir::Graph& graph) {
  const std::unordered_set<ir::Value> own(graph.inputs.begin(), graph.inputs.end());
  for (const ir::NodePtr& node : graph.nodes) {
    if (node->op == ir::Op::Input && !own.contains({node})) {
      fail("a tensor made while compiling one function was used outside it; return it instead");
    }
  }
  ir::Values inputs = graph.inputs;
  std::vector<StoragePtr> data;
  std::unordered_map<const ir::Source*, ir::Value> known;
  ir::Graph closed = rewrite(graph, [&](const ir::Node& node, const ir::Values&) -> ir::Values {
    if (node.op != ir::Op::Data) return {};
    const auto& source = node.get<ir::DataAttrs>().source;
    ir::Value& input = known[source.get()];
    if (!input) {
      input = inputs.emplace_back(ir::make(ir::Op::Input, {}, source->type));
      data.push_back(std::static_pointer_cast<Storage>(source));
    }
    return {input};
  });
  closed.inputs = std::move(inputs);
  return {std::move(closed), std::move(data)};
}

std::vector<StoragePtr> evaluate(const ir::Values& values) {
  const Capture captured = capture({{}, values, {}});
  const auto program = program_for(captured.graph);
  program->check_fits();
  // Following a recipe may run this very program, so all are followed before anything is bound.
  std::vector<std::byte*> inputs;
  inputs.reserve(captured.data.size());
  for (const StoragePtr& storage : captured.data) {
    inputs.push_back(storage->copy_in(program->memory()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) program->bind_input(i, inputs[i]);

  std::vector<StoragePtr> results;
  for (size_t i = 0; i < values.size(); ++i) {
    results.push_back(std::make_shared<Storage>(values[i].type(), program->memory()));
    program->bind_result(i, results.back()->copy_in(program->memory()));
  }
  program->run();
  program->release_arena();
  return results;
}

}  // namespace impel::detail
