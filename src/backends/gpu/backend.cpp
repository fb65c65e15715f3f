#include "backends/gpu/backend.h"

#include <set>

#include "backends/gpu/replay.h"
#include "backends/gpu/target.h"

namespace impel::gpu {
namespace {

using compiler::Plan;

class Executable final : public runtime::Executable {
 public:
  Executable(Device& device, const Plan& plan, const Options& options)
      : device_(device), plan_(plan), options_(options), replay_(device, plan) {
    for (const compiler::Launch& launch : plan.launches) {
      for (const compiler::Operand& output : launch.outputs) {
        if (output.buffer < plan.first_temporary()) written_.insert(output.buffer);
      }
    }
  }

  void run(runtime::Buffers buffers) override { run_timed(buffers, {}); }

  void run_timed(runtime::Buffers buffers, std::span<double> seconds) override {
    BlockPtr outcome;
    const Event done = device_.work([&] {
      // Put off until now, so that planning needs neither the compiler nor any memory.
      if (!steps_) start();
      if (faults_) faults_->before_run();
      try {
        issue(*steps_, buffers, seconds);
      } catch (...) {
        steps_->abandon();
        throw;
      }
      if (faults_) outcome = faults_->after_run();
    });
    for (const int buffer : written_) block_of(buffers[buffer]).written = done;
    if (!faults_) return;

    outcome->written = done;
    const Faults::Verify verify = faults_->verifier(std::move(outcome));
    if (!options_.defer_checks) return verify();
    for (std::byte* result : buffers.subspan(plan_.inputs.size(), plan_.results.size())) {
      block_of(result).verify = verify;
    }
    faults_->verify_later(verify);
  }

  void release_arena() override { arena_ = nullptr; }

  [[nodiscard]] int64_t own_bytes() const override { return replays() ? replay_.port_bytes() : 0; }

  [[nodiscard]] bool replays() const override { return options_.replay && replay_.is_worthwhile(); }

 private:
  void start() {
    steps_ = std::make_unique<Steps>(device_, plan_, options_);
    if (steps_->checked_axes().empty()) return;
    faults_ = std::make_unique<Faults>(device_, steps_->tables(), steps_->checked_axes());
  }

  void issue(Steps& steps, runtime::Buffers buffers, std::span<double> seconds) {
    arena_ = device_.arena(plan_.arena_bytes);
    blocks_.clear();
    for (std::byte* buffer : buffers.first(plan_.first_temporary())) {
      blocks_.push_back(device_.use(block_of(buffer)));
    }
    blocks_.push_back(device_.use(*arena_->block));
    if (!seconds.empty()) {
      steps.issue_timed(blocks_, seconds);
    } else if (replays()) {
      replay_.run(steps, buffers, blocks_);
    } else {
      steps.issue(blocks_);
    }
    steps.count_fallbacks();
  }

  Device& device_;
  const Plan& plan_;
  Options options_;
  std::set<int> written_;  // The results, and the inputs that are updated.
  Replay replay_;
  std::unique_ptr<Steps> steps_;
  std::unique_ptr<Faults> faults_;
  std::shared_ptr<Arena> arena_;
  std::vector<void*> blocks_;
};

class Backend final : public runtime::Backend {
 public:
  Backend(Device& device, const Options& options)
      : device_(device),
        options_(options),
        target_(target_for(device.driver().name(), device.facts().memory_bytes,
                           device.facts().architecture)) {}

  [[nodiscard]] const ir::Target& target() const override { return target_; }
  [[nodiscard]] runtime::DeviceMemory* memory() const override { return &device_; }

  [[nodiscard]] int64_t workspace_bytes(const compiler::Launch& launch) const override {
    return workspace_for(launch, device_.driver(), options_);
  }

  [[nodiscard]] std::unique_ptr<runtime::Executable> load(const Plan& plan) const override {
    return std::make_unique<Executable>(device_, plan, options_);
  }

 private:
  Device& device_;
  Options options_;
  ir::Target target_;
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(Device& device, const Options& options) {
  return std::make_unique<Backend>(device, options);
}

}  // namespace impel::gpu
