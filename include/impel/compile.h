#pragma once
#include <optional>
#include <string_view>

#include "impel/device.h"
#include "impel/function.h"
#include "impel/recompute.h"

namespace impel {

struct LaunchCost {
  enum class Kind : uint8_t { Other, Matmul, Convolution, Attention, Collective, Wait };
  enum class Phase : uint8_t { Forward, Backward, Update };

  int64_t flops = 0;
  int64_t bytes = 0;
  Kind kind = Kind::Other;
  Phase phase = Phase::Forward;
  std::string_view op;  ///< Such as "matmul" or "gather". A fused one is "map", "reduce" or "row".

  /// A product as `count` matrix products of [rows, depth] by [depth, columns]. Attention's are its
  /// scores. A collective has its ranks as `count`. Any other launch has its elements as `rows`.
  int64_t count = 1;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t product_flops = 0;  ///< Less those that a causal mask or a faster method spares.
  int64_t scalar_work = 0;    ///< The rest, in additions: an exponential is worth several.
  int64_t cold_bytes = 0;     ///< Those of `bytes` that will have left the device's cache.
  int64_t live_bytes = 0;     ///< What the arena holds meanwhile.
};

/// What a program takes, known before it runs and before its variables have any memory.
struct ProgramInfo {
  int64_t launches = 0;
  int64_t flops = 0;
  int64_t bytes_moved = 0;        ///< Read and written by all the launches.
  int64_t variable_bytes = 0;     ///< Variables, captured tensors and their packed copies.
  int64_t argument_bytes = 0;     ///< Arguments and results.
  int64_t arena_bytes = 0;        ///< Intermediate values and workspaces.
  int64_t peak_live_bytes = 0;    ///< The least that any arena could be.
  int64_t gradient_bytes = 0;     ///< What of that waits for an update.
  int64_t workspace_bytes = 0;    ///< And what of it is a kernel's scratch.
  bool replays = false;           ///< Whether a GPU takes all its launches as one graph.
  bool needs_host = false;        ///< Whether it has a host op, which only the CPU can run.
  bool keeps_statistics = false;  ///< Whether its forward pass updates any, as batch norm does.
  std::vector<LaunchCost> costs;

  [[nodiscard]] int64_t total_bytes() const {
    return variable_bytes + argument_bytes + arena_bytes;
  }
};

/// An NVIDIA card that need not be here. A function compiled for it can be planned, but not called.
struct AbsentGpu {
  int architecture = 90;  ///< As in sm_90.
  int64_t cache_bytes = 0;
};

struct CompileOptions {
  /// By default, the thread's device when `compile` is called.
  std::optional<Device> device;
  Precision precision = Precision::Fp32;
  /// Whether a GPU must give the same bits on every run, as the CPU always does. It may be slower.
  bool deterministic = false;
  /// A call that indexes by a tensor waits for a GPU, to throw if an index is out of range. If this
  /// is set it does not: reading its results throws instead, or else one of the next few calls.
  bool defer_checks = false;
  /// If false, only the passes that a device cannot do without are run.
  bool optimize = true;
  /// Given the graph as text after each pass.
  std::function<void(std::string_view pass, std::string_view graph)> on_pass;
  Recompute recompute = Recompute::None;
  /// For inference that is called again and again. The CPU then keeps a second copy of the weights
  /// that the function only reads, in the order that its kernels want, if memory is ample. A copy
  /// is shared among programs, and made anew when its variable has changed.
  bool pack_weights = false;
  std::optional<AbsentGpu> absent_gpu;  ///< It stands in for `device`.
  /// Given, after each call, the seconds that each launch took. A GPU is then waited for.
  /// A collective's launch only starts it, so how long each was under way follows at the end.
  std::function<void(const ProgramInfo& program, std::span<const double> seconds)> on_run;
};

/// Starts copying `tensors` to `device`, beside whatever it is computing, so that a program finds
/// them there. Any thread may call it.
void send(const Tensors& tensors, const Device& device);

namespace detail {

class ProgramCache;

/// `Compiled`, apart from the type of its result.
class CompiledFunction {
 public:
  CompiledFunction(Function function, CompileOptions options);

  /// Compiles for arguments of these types without running or allocating anything.
  [[nodiscard]] ProgramInfo plan(const std::vector<TensorType>& arguments) const;

  /// How many programs have been built. If it keeps rising, shapes keep changing.
  [[nodiscard]] int64_t compilations() const;

 protected:
  [[nodiscard]] Tensors run(std::span<const Tensor> arguments) const;

 private:
  std::shared_ptr<ProgramCache> cache_;
};

}  // namespace detail

/// A shared handle to a compiled function. Call it as you would the function itself.
///
/// Throws `RunError`, before allocating anything, if the program cannot fit on the device. If a run
/// throws part of the way through, at an index out of range, some variables may have been updated.
template <class Result>
class Compiled : public detail::CompiledFunction {
 public:
  using CompiledFunction::CompiledFunction;

  Result operator()(const Tensors& arguments) const { return unwrap(run(arguments)); }

  template <std::convertible_to<Tensor>... Args>
  Result operator()(const Args&... arguments) const {
    const std::initializer_list<Tensor> list{arguments...};
    return unwrap(run({list.begin(), list.size()}));
  }

 private:
  static Result unwrap([[maybe_unused]] Tensors&& results) {
    if constexpr (std::is_same_v<Result, Tensor>) return std::move(results.front());
    if constexpr (std::is_same_v<Result, Tensors>) return std::move(results);
  }
};

/// Turns `function` into one program for each set of argument types, built at the first call.
///
/// The function runs only to be traced, so its C++ values are frozen: what changes from call to
/// call must be an argument, a `Variable` or a `Switch`. Called inside another `compile` or inside
/// `value_and_grad`, it simply becomes part of that function.
template <class F>
[[nodiscard]] auto compile(F function, CompileOptions options = {}) {
  using Result = typename detail::SignatureOf<F>::ResultType;
  static_assert(
      std::is_void_v<Result> || std::is_same_v<Result, Tensor> || std::is_same_v<Result, Tensors>,
      "a compiled function returns Tensor, Tensors or nothing");
  return Compiled<Result>(detail::to_function(std::move(function)), std::move(options));
}

}  // namespace impel
