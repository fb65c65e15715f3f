#include "impel/compile.h"

#include <algorithm>
#include <list>

#include "base/fail.h"
#include "impel/random.h"
#include "ir/build.h"
#include "runtime/program.h"
#include "tensor/evaluate.h"
#include "tensor/program_info.h"
#include "tensor/trace.h"

namespace impel::detail {
namespace {

// Enough for the buckets of a sequence model. The least recently used program goes first.
constexpr size_t kMostPrograms = 64;

// Stands for the thread's generator, since every draw reads it.
VariablePtr generator_step() { return Access::state(Access::step(default_generator())); }

std::unique_ptr<runtime::Backend> backend_of(const CompileOptions& options) {
  const gpu::Options on_gpu{.tf32 = options.precision == Precision::Tf32,
                            .deterministic = options.deterministic,
                            .defer_checks = options.defer_checks,
                            .replay = true};
  if (const auto& gpu = options.absent_gpu) {
    return gpu::make_absent_backend(gpu->architecture, gpu->cache_bytes, on_gpu);
  }
  return backend_for(options.device.value(), on_gpu);
}

bool keeps_statistics(const ir::Graph& graph) {
  return std::ranges::any_of(graph.updates, [](const ir::Update& update) {
    return update.value->phase == ir::Phase::Forward && is_float(update.value.dtype()) &&
           update.value.rank() > 0;
  });
}

// A function, traced and compiled for one set of argument types. Its program's inputs are the
// arguments, then the variables, then the captured data.
class Specialization {
 public:
  Specialization(const Function& function, ir::Types types, const CompileOptions& options)
      : types_(std::move(types)) {
    Capture captured = capture(trace(function));
    data_ = std::move(captured.data);
    keeps_statistics_ = keeps_statistics(captured.graph);
    program_ = std::make_unique<runtime::Program>(
        std::move(captured.graph), *backend_of(options),
        compiler::PipelineOptions{.optimize = options.optimize,
                                  .on_pass = options.on_pass,
                                  .precision = options.precision,
                                  .arguments = static_cast<int>(types_.size()),
                                  .recompute = options.recompute,
                                  .pack_weights = options.pack_weights,
                                  .verify = !options.absent_gpu});
  }

  template <class Arguments, class TypeOf>
  [[nodiscard]] bool serves(const Arguments& arguments, TypeOf type_of) const {
    return std::ranges::equal(types_, arguments, {}, {}, type_of) &&
           std::ranges::all_of(guards_, [](const auto& g) { return *g.first == g.second; }) &&
           std::ranges::none_of(variables_, [](const auto& v) { return !v.variable->storage; }) &&
           (!generator_ || generator_ == generator_step());
  }

  [[nodiscard]] const ProgramInfo& info() {
    if (!info_) {
      info_ = info_of(*program_);
      info_->keeps_statistics = keeps_statistics_;
    }
    return *info_;
  }

  Tensors run(std::span<const Tensor> arguments, const CompileOptions& options) {
    // Before its variables, which may be a whole model's, take any memory.
    if (options.absent_gpu) {
      fail("this function was compiled for a GPU that is not here, so it can only be planned");
    }
    program_->check_fits();
    bind_inputs(arguments);
    const ir::Types& types = program_->plan().results;
    Tensors results;
    results.reserve(types.size());
    for (const TensorType& type : types) {
      auto storage = std::make_shared<Storage>(type, program_->memory());
      program_->bind_result(results.size(), storage->copy_in(program_->memory()));
      results.push_back(Access::tensor({}, std::move(storage)));
    }
    std::vector<double> seconds(options.on_run ? program_->timings() : 0);
    program_->run(seconds);
    if (options.on_run) options.on_run(info(), seconds);
    for (const auto& [flag, on] : outcomes_) *flag = on;
    return results;
  }

 private:
  struct Binding {
    VariablePtr variable;
    bool written;
  };

  ir::Graph trace(const Function& function) {
    Trace trace;
    ir::Values inputs;
    for (const TensorType& type : types_) inputs.push_back(ir::make(ir::Op::Input, {}, type));
    ir::Values results = values_of(function(wrap(inputs)));

    std::vector<ir::Update> updates;
    for (const Trace::Use& use : trace.uses()) {
      // A generator that was drawn from moves on a step.
      const ir::Value last = use.draws > 0 ? use.current + 1 : use.current;
      if (last != use.input) updates.push_back({static_cast<int>(inputs.size()), last});
      variables_.push_back({use.variable, last != use.input});
      inputs.push_back(use.input);
    }
    guards_ = trace.guards();
    outcomes_ = trace.outcomes();
    if (trace.has_used(generator_step())) generator_ = generator_step();
    return {std::move(inputs), std::move(results), std::move(updates)};
  }

  void bind_inputs(std::span<const Tensor> arguments) {
    if (!std::ranges::all_of(arguments, [](const Tensor& x) { return !!storage_if_known(x); })) {
      eval({arguments.begin(), arguments.end()});
    }
    runtime::DeviceMemory* const place = program_->memory();
    size_t next = 0;
    for (const Tensor& x : arguments) program_->bind_input(next++, storage_of(x)->copy_in(place));
    for (const auto& [variable, written] : variables_) {
      program_->bind_input(
          next++, written ? variable->memory_to_write(place) : variable->storage->copy_in(place));
      if (written) ++variable->version;
    }
    for (const StoragePtr& storage : data_) program_->bind_input(next++, storage->copy_in(place));
    for (runtime::PackedInput* packed : program_->executable().packed_inputs()) {
      const size_t index = packed->input - arguments.size();
      const StoragePtr& storage = index < variables_.size() ? variables_[index].variable->storage
                                                            : data_[index - variables_.size()];
      packed->data = storage->packed(*packed);
    }
  }

  ir::Types types_;
  Trace::Switches guards_;
  Trace::Switches outcomes_;
  VariablePtr generator_;  // Null unless the function drew from its caller's.
  std::vector<Binding> variables_;
  std::vector<StoragePtr> data_;
  std::unique_ptr<runtime::Program> program_;
  bool keeps_statistics_ = false;
  std::optional<ProgramInfo> info_;
};

}  // namespace

class ProgramCache {
 public:
  ProgramCache(Function traced, CompileOptions options)
      : function(std::move(traced)), options_(std::move(options)) {
    if (!options_.device) options_.device = default_device();
  }

  template <class Arguments, class TypeOf>
  Specialization& find(const Arguments& arguments, TypeOf type_of) {
    const auto found = std::ranges::find_if(
        programs_, [&](const Specialization& known) { return known.serves(arguments, type_of); });
    if (found != programs_.end()) {
      programs_.splice(programs_.begin(), programs_, found);
      return programs_.front();
    }
    ir::Types types;
    for (const auto& argument : arguments) types.push_back(std::invoke(type_of, argument));
    programs_.emplace_front(function, std::move(types), options_);
    ++compilations;
    if (programs_.size() > kMostPrograms) programs_.pop_back();
    return programs_.front();
  }

  [[nodiscard]] const CompileOptions& options() const { return options_; }

  Function function;
  std::mutex mutex;
  std::atomic<int64_t> compilations = 0;

 private:
  CompileOptions options_;
  std::list<Specialization> programs_;  // The latest first.
};

CompiledFunction::CompiledFunction(Function function, CompileOptions options)
    : cache_(std::make_shared<ProgramCache>(std::move(function), std::move(options))) {}

ProgramInfo CompiledFunction::plan(const std::vector<TensorType>& arguments) const {
  const std::lock_guard lock(cache_->mutex);
  return cache_->find(arguments, std::identity{}).info();
}

int64_t CompiledFunction::compilations() const { return cache_->compilations; }

Tensors CompiledFunction::run(std::span<const Tensor> arguments) const {
  if (Trace::active() != nullptr || GradientScope::active()) {
    return cache_->function({arguments.begin(), arguments.end()});
  }
  const std::lock_guard lock(cache_->mutex);
  return cache_->find(arguments, &Tensor::type).run(arguments, cache_->options());
}

}  // namespace impel::detail

void impel::send(const Tensors& tensors, const Device& device) {
  runtime::DeviceMemory* const place = detail::memory_of(device);
  for (const Tensor& tensor : tensors) std::ignore = detail::storage_of(tensor)->copy_in(place);
}
