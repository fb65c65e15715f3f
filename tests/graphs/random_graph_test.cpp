// Random graphs agree with the passes, without them, and on the reference.
// IMPEL_TEST_SEEDS sets how many of each kind are run.
#include "graphs/random_graph.h"

#include <cstdlib>

#include "impel/gradient.h"
#include "support/compare.h"
#include "support/devices.h"
#include "support/dirty_arena.h"
#include "support/inputs.h"

namespace impel::test {
namespace {

/// Values are held near 1, so each of up to 40 ops adds about 1e-7 to the error, and a sum of a
/// few thousand terms that cancel adds some 1e-5. A misplaced element would add about 1.
constexpr Tolerance kTolerance{.relative = 3e-5, .of_typical = 3e-5, .absolute = 2e-5};

int seed_count() {
  const char* asked = std::getenv("IMPEL_TEST_SEEDS");
  return asked != nullptr ? std::stoi(asked) : 100;
}

Tensors outputs_of(const RandomGraph& graph, Args values) {
  Tensors outputs;
  for (const int output : graph.outputs()) outputs.push_back(values[output]);
  return outputs;
}

Tensor loss_of(Args outputs) {
  Tensor loss = zeros({});
  uint64_t seed = 0;
  for (const Tensor& output : outputs)
    loss = loss + sum(output * make(real(output.shape(), -1, 1), seed++));
  return loss;
}

Tensors joined(Tensors first, Args second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Compiles and runs with the given options, and returns all that it saw.
using Experiment = std::function<Tensors(const CompileOptions&)>;

/// Holds the experiment to the reference on one device, chosen by the seed, with and without
/// passes.
void expect_agreement(int seed, const Experiment& experiment) {
  const Tensors want = experiment({.device = Device::reference(), .optimize = false});
  const std::vector<TestDevice> devices = devices_under_test();
  const TestDevice& device = devices[seed % devices.size()];
  const UseTestDevice use(device);
  const DirtyArena arena(1 << 17);
  for (const bool optimize : {false, true}) {
    arena.soil();
    EXPECT_TRUE(all_close(experiment({.optimize = optimize}), want, kTolerance))
        << "on " << device.name << (optimize ? ", with" : ", without") << " the passes";
  }
}

template <class Result>
void check_plan(const Compiled<Result>& program, Args arguments, const CompileOptions& options) {
  std::vector<TensorType> types;
  for (const Tensor& argument : arguments) types.push_back(argument.type());
  const ProgramInfo info = program.plan(types);
  EXPECT_GE(info.arena_bytes, info.peak_live_bytes);
  if (options.optimize) {
    EXPECT_LE(info.arena_bytes * 100, info.peak_live_bytes * 115);
  }
}

void expect_agreement(int seed, const RandomGraph& graph, const Function& function) {
  expect_agreement(seed, [&](const CompileOptions& options) {
    const auto program = compile(function, options);
    check_plan(program, graph.leaves(), options);
    return program(graph.leaves());
  });
}

class RandomGraphs : public testing::TestWithParam<int> {};

TEST_P(RandomGraphs, ValuesAgree) {
  const RandomGraph graph(3 * GetParam(), false);
  SCOPED_TRACE(fmt::format("seed {}:\n{}", GetParam(), graph.recipe()));
  expect_agreement(GetParam(), graph, [&](Args x) { return outputs_of(graph, graph.values(x)); });
}

TEST_P(RandomGraphs, GradientsAgree) {
  const RandomGraph graph(3 * GetParam() + 1, false);
  SCOPED_TRACE(fmt::format("seed {}:\n{}", GetParam(), graph.recipe()));
  const auto gradients = value_and_grad([&](Args x) {
    const Tensors outputs = outputs_of(graph, graph.values(x));
    return joined({loss_of(outputs)}, outputs);
  });
  expect_agreement(GetParam(), graph, [&](Args x) {
    const ValueAndGrad found = gradients(x);
    return joined(found.grads, found.extras);
  });
}

/// What a step does to one variable, given the graph's values, which read the variables.
struct Update {
  std::string text;
  size_t variable;
  std::function<Tensor(const Tensor& old, const Variables& variables, Args values)> compute;
};

/// An update in which writing the variable in place could spoil what is still to be read.
Update hazardous_update(RandomGraph& graph) {
  const Tensors& leaves = graph.leaves();
  const size_t target = graph.draw(std::ssize(leaves));
  const Shape shape = leaves[target].shape();
  size_t twin = graph.draw(std::ssize(leaves));
  while (leaves[twin].shape() != shape) twin = (twin + 1) % leaves.size();
  int value = graph.draw(graph.size());
  while (graph.shape(value).elements() != shape.elements()) value = (value + 1) % graph.size();
  const int any = graph.draw(graph.size());
  const int axis = shape.rank() == 0 ? 0 : graph.draw(shape.rank());

  const auto update = [&](const std::string& text, const decltype(Update::compute)& compute) {
    return Update{fmt::format("  leaf {} = {}\n", target, text), target, compute};
  };
  using Old = const Tensor&;
  using Now = const Variables&;
  switch (graph.draw(shape.rank() == 0 ? 4 : 9)) {
    case 0:
      return update(fmt::format("leaf {}, as it now is", twin),
                    [=](Old, Now now, Args) { return now[twin].value(); });
    case 1:
      // Any other value could grow with each replay.
      if (!graph.exact(value)) return hazardous_update(graph);
      return update(fmt::format("v{}, reshaped", value),
                    [=](Old, Now, Args v) { return reshape(v[value], shape.dims()); });
    case 2:
      return update(fmt::format("old / 2 + tanh(v{}), reshaped", value), [=](Old old, Now, Args v) {
        return old / 2 + reshape_like(tanh(v[value]), old);
      });
    case 3:
      return update(fmt::format("itself - tanh(mean(v{})) / 4", any),
                    [=](Old, Now now, Args v) { return now[target] - tanh(mean(v[any])) / 4; });
    case 4:
      return update(fmt::format("flip(old, {})", axis),
                    [=](Old old, Now, Args) { return flip(old, axis); });
    case 5:
      return update("transpose(old, 0, -1), reshaped",
                    [=](Old old, Now, Args) { return reshape_like(transpose(old, 0, -1), old); });
    case 6:
      return update(fmt::format("(old + flip(itself, {})) / 2", axis),
                    [=](Old old, Now now, Args) { return (old + flip(now[target], axis)) / 2; });
    case 7:
      return update(fmt::format("old - its first slice on axis {} / 2", axis),
                    [=](Old old, Now, Args) { return old - slice(old, axis, 0, 1) / 2; });
    default:
      return update(fmt::format("old, rolled on axis {}", axis), [=](Old old, Now, Args) {
        return concatenate({slice(old, axis, -1, INT64_MAX), slice(old, axis, 0, -1)}, axis);
      });
  }
}

Tensors read(const Variables& variables) { return {variables.begin(), variables.end()}; }

/// Reads, updates, and returns what it computed from the old values as well as from the new.
Tensors step(const RandomGraph& graph, const std::vector<Update>& updates, Variables variables,
             bool reread) {
  const Tensors old = read(variables);
  const Tensors values = graph.values(old);
  for (const Update& update : updates) {
    variables[update.variable].assign(update.compute(old[update.variable], variables, values));
  }
  const Tensors outputs = outputs_of(graph, values);
  return reread ? joined(outputs, {graph.values(read(variables)).back()}) : outputs;
}

TEST_P(RandomGraphs, VariablesAgreeOverReplays) {
  RandomGraph graph(3 * GetParam() + 2, true);
  std::string recipe = graph.recipe();
  std::vector<Update> updates;
  for (int count = 1 + graph.draw(6); count > 0; --count) {
    updates.push_back(hazardous_update(graph));
    recipe += updates.back().text;
  }
  const bool reread = graph.one_in(2);
  SCOPED_TRACE(fmt::format("seed {}:\n{}", GetParam(), recipe));

  expect_agreement(GetParam(), [&](const CompileOptions& options) {
    const Variables variables(graph.leaves().begin(), graph.leaves().end());
    const auto program = compile([&] { return step(graph, updates, variables, reread); }, options);
    check_plan(program, {}, options);
    // Nothing is looked at until the end, so each tensor must outlast the later replays. Holding
    // a variable's value may stop it from being updated in place, so only one replay meets that.
    Tensors seen = program();
    seen = joined(seen, read(variables));
    seen = joined(seen, program());
    seen = joined(seen, program());
    return joined(seen, read(variables));
  });
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraphs, testing::Range(0, seed_count()));

}  // namespace
}  // namespace impel::test
