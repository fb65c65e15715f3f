// A back end for a card that is not here, which can only plan.
#include "backends/gpu/backend.h"
#include "backends/gpu/steps.h"
#include "backends/gpu/target.h"
#include "base/fail.h"

namespace impel::gpu {
namespace {

class Unrunnable final : public runtime::Executable {
 public:
  void run(runtime::Buffers /*buffers*/) override {
    fail<InternalError>("a program for an absent GPU was run");
  }
  [[nodiscard]] bool replays() const override { return true; }
};

class AbsentBackend final : public runtime::Backend {
 public:
  AbsentBackend(int architecture, int64_t cache_bytes, const Options& options)
      : library_{architecture, options.tf32, options.deterministic},
        target_(target_for("absent", INT64_MAX, architecture)) {
    target_.cache_bytes = cache_bytes;
  }

  [[nodiscard]] const ir::Target& target() const override { return target_; }

  [[nodiscard]] int64_t workspace_bytes(const compiler::Launch& launch) const override {
    return workspace_for(launch, library_ways(launch, library_));
  }

  [[nodiscard]] std::unique_ptr<runtime::Executable> load(
      const compiler::Plan& /*plan*/) const override {
    return std::make_unique<Unrunnable>();
  }

 private:
  LibraryOptions library_;
  ir::Target target_;
};

}  // namespace

std::unique_ptr<runtime::Backend> make_absent_backend(int architecture, int64_t cache_bytes,
                                                      const Options& options) {
  return std::make_unique<AbsentBackend>(architecture, cache_bytes, options);
}

}  // namespace impel::gpu
