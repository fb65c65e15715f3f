#include "ranks.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <thread>

#include "console.h"
#include "impel/error.h"
#include "launcher.h"

namespace impel::cli {
namespace {

Sharding parse_sharding(const std::string& word) {
  using enum Sharding;
  for (const Sharding each : {None, Optimizer, Gradients, Weights}) {
    if (word == name_of(each)) return each;
  }
  throw Error(fmt::format("--shard: '{}' is not none, optimizer, gradients or weights", word));
}

}  // namespace

void add_gradient_options(Arguments& arguments, Parallelism& parallel) {
  arguments.add("--shard", "WHAT",
                "none, optimizer, gradients or weights. Default: the least that fits",
                [&parallel](const std::string& word) { parallel.sharding = parse_sharding(word); });
  arguments.flag("--bf16-gradients", parallel.bf16_gradients, "Round them for sending");
  arguments.action("--local-batch-norm", "Have batch norm see only each rank's share of a batch",
                   [&parallel] { parallel.sync_batch_norm = false; });
}

void choose_gpus(Execution& execution) {
  if (execution.device == "auto") execution.device = "cuda";
  if (execution.device != "cuda" && execution.device != "opencl") {
    throw Error(
        fmt::format("--gpus cannot be used with --device {}; see --ranks", execution.device));
  }
}

Ranks::Ranks(Arguments& arguments, Parallelism& parallel, bool trains)
    : arguments_(arguments), parallel_(parallel) {
  arguments.heading("Several ranks, which mpirun or srun may also start");
  arguments.number("--gpus", "N", gpus_, "Start a rank for each of N GPUs of this machine");
  arguments.number("--ranks", "N", ranks_, "Start N ranks on this machine, on whatever device");
  arguments.number("--tensor-parallel", "K", parallel.tensor_parallel,
                   "Divide each layer of a language model among K ranks");
  arguments.number("--timeout", "SECONDS", timeout_,
                   fmt::format("End if a rank is waited for this long. Default: {}", timeout_));
  if (trains) add_gradient_options(arguments, parallel);
}

std::optional<int> Ranks::launch(Execution& execution) {
  if (gpus_ && ranks_) throw Error("give either --gpus or --ranks");
  parallel_.group = ProcessGroup::world();
  parallel_.group.set_timeout(timeout_);
  if (!gpus_ && !ranks_) return std::nullopt;

  const char* option = gpus_ ? "--gpus" : "--ranks";
  const int wanted = gpus_ ? *gpus_ : ranks_.value_or(1);
  if (wanted < 1) throw Error(fmt::format("{} must be at least 1, not {}", option, wanted));
  if (gpus_) choose_gpus(execution);
  if (parallel_.group.size() > 1) {
    if (parallel_.group.local_size() == wanted) return std::nullopt;
    throw Error(fmt::format("{} is {}, but the launcher started {} on this machine; leave it out",
                            option, wanted, counted(parallel_.group.local_size(), "rank")));
  }
  if (gpus_) std::ignore = Device::parse(fmt::format("{}:{}", execution.device, wanted - 1));
  if (wanted == 1) return std::nullopt;
  return run_as_ranks(wanted, arguments_.words());
}

std::string Ranks::from_first(std::string_view text) const {
  parallel_.group.set_timeout(std::numeric_limits<double>::infinity());
  std::string first = parallel_.group.exchange(text).front();
  parallel_.group.set_timeout(timeout_);
  return first;
}

std::string describe_ranks(int ranks, int tensor_parallel, Sharding sharding) {
  if (ranks == 1 && sharding == Sharding::None) return "";
  std::string text = counted(ranks, "rank");
  if (tensor_parallel > 1) text += fmt::format(", each layer divided among {}", tensor_parallel);
  if (sharding != Sharding::None) text += fmt::format(", sharded {}", name_of(sharding));
  return text;
}

// Most errors are met by every rank. The others so leave rank 0 the time to end them first.
void fail_together(const ProcessGroup& group, std::string_view message, int status) {
  using namespace std::chrono_literals;
  constexpr int kLongestQueue = 10;
  const int rank = group.rank();
  if (rank > 0) std::this_thread::sleep_for(2s + 300ms * std::min(rank, kLongestQueue));
  set_silent(false);
  print_error(rank == 0 ? std::string(message) : fmt::format("rank {}: {}", rank, message));
  group.abort(status);
}

}  // namespace impel::cli
