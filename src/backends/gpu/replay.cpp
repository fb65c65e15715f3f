#include "backends/gpu/replay.h"

#include <cstdlib>

#include "impel/error.h"

namespace impel::gpu {
namespace {

// Copying this takes about 40 microseconds on a fast card. A larger buffer is used where it is.
constexpr int64_t kLargestPort = 64 << 20;

// A port's copy costs the host as much as a launch, and starting a graph about this many.
constexpr size_t kLaunchesPerGraph = 2;

// A variable moves when a snapshot of it is kept, which is no fallback unless it goes on.
constexpr int kUsualPlainRuns = 2;

}  // namespace

Replay::Replay(Device& device, const compiler::Plan& plan)
    : device_(device), inputs_(static_cast<int>(plan.inputs.size())) {
  for (int buffer = 0; buffer < plan.first_temporary(); ++buffer) {
    const bool is_input = buffer < inputs_;
    if (is_input && buffer >= plan.arguments) continue;
    const int64_t bytes = (is_input ? plan.inputs[buffer] : plan.results[buffer - inputs_]).bytes();
    if (bytes <= kLargestPort) ports_.push_back({buffer, bytes});
  }
  size_t launches = 0;
  size_t graphs = 0;
  for (bool in_stretch = false; const compiler::Launch& launch : plan.launches) {
    const bool is_captured = !is_between_ranks(launch);
    launches += is_captured ? 1 : 0;
    graphs += is_captured && !in_stretch ? 1 : 0;
    in_stretch = is_captured;
  }
  worthwhile_ = device.driver().has(&ModuleTable::begin_capture) &&
                launches > ports_.size() + graphs * kLaunchesPerGraph &&
                std::getenv("IMPEL_NO_REPLAY") == nullptr;
}

int64_t Replay::port_bytes() const {
  int64_t bytes = 0;
  for (const Port& port : ports_) bytes += port.bytes;
  return bytes;
}

void Replay::run(Steps& steps, runtime::Buffers buffers, std::span<void* const> blocks) {
  if (!is_ready(steps, blocks)) {
    if (++plain_runs_ > kUsualPlainRuns || !failure_.empty()) {
      const char* moving = "a variable, or an argument or result of over 64 MiB, keeps moving";
      ++device_.fallback("a program, by plain launches", failure_.empty() ? moving : failure_)
            .count;
    }
    return steps.issue(blocks);
  }
  plain_runs_ = 0;
  for (const auto& [buffer, bytes, block] : ports_) {
    if (buffer < inputs_) device_.copy(*block, block_of(buffers[buffer]), bytes);
  }
  steps.issue_around(frozen_, [&](size_t stretch) {
    device_.driver().call(&ModuleTable::replay, graphs_[stretch].get());
  });
  for (const auto& [buffer, bytes, block] : ports_) {
    if (buffer >= inputs_) device_.copy(block_of(buffers[buffer]), *block, bytes);
  }
}

// The first run is always plain, since it loads code and times algorithms.
bool Replay::is_ready(Steps& steps, std::span<void* const> blocks) {
  if (!failure_.empty()) return false;
  std::swap(last_, fixed_);
  fixed_.assign(blocks.begin(), blocks.end());
  for (const Port& port : ports_) fixed_[port.buffer] = nullptr;
  if (!graphs_.empty() && fixed_ == captured_) return true;
  if (fixed_ != last_) return false;
  try {
    capture(steps);
  } catch (const RunError& error) {
    failure_ = std::string("capture failed: ") + error.what();
    ports_.clear();
    graphs_.clear();
  }
  return failure_.empty();
}

void Replay::capture(Steps& steps) {
  graphs_.clear();
  captured_.clear();
  frozen_ = fixed_;
  for (Port& port : ports_) {
    if (!port.block) port.block = device_.pool().take(port.bytes, Pool::Use::Work);
    frozen_[port.buffer] = device_.use(*port.block);
  }
  for (size_t i = 0; i < steps.count_stretches(); ++i) graphs_.push_back(graph_of(steps, i));
  captured_ = fixed_;
}

std::shared_ptr<void> Replay::graph_of(Steps& steps, size_t stretch) const {
  const Driver& driver = device_.driver();
  void* graph = nullptr;
  driver.call(&ModuleTable::begin_capture);
  try {
    steps.issue_stretch(frozen_, stretch);
  } catch (...) {
    // The queue is of no use until the capture has ended.
    if (driver.attempt(&ModuleTable::end_capture, &graph) == nullptr) {
      driver.attempt(&ModuleTable::release_graph, graph);
    }
    throw;
  }
  driver.call(&ModuleTable::end_capture, &graph);
  return {graph, [&driver](void* own) { driver.attempt(&ModuleTable::release_graph, own); }};
}

}  // namespace impel::gpu
