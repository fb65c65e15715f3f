#pragma once
#include "backends/gpu/backend.h"
#include "backends/gpu/collectives.h"
#include "backends/gpu/device.h"
#include "backends/gpu/faults.h"

namespace impel::gpu {

/// The scratch memory that will do for `launch`, whichever way it comes to be made.
[[nodiscard]] int64_t workspace_for(const compiler::Launch& launch, const Driver& driver,
                                    const Options& options);
[[nodiscard]] int64_t workspace_for(const compiler::Launch& launch, const Ways& ways);

/// A plan's launches as compiled kernels, planned library calls and collectives. All of it is for
/// use within `Device::work`.
class Steps {
 public:
  Steps(Device& device, const compiler::Plan& plan, const Options& options);

  /// `blocks` has a handle for each input and result, and then the arena's.
  void issue(std::span<void* const> blocks);
  /// Likewise, but waits, and gives the times of `Executable::run_timed`. Launches that share a
  /// kernel share its time.
  void issue_timed(std::span<void* const> blocks, std::span<double> seconds);
  void count_fallbacks() const;
  /// For a run that throws.
  void abandon() noexcept { collectives_.abandon(); }

  /// A stretch is all the steps between two that start or wait for a collective.
  [[nodiscard]] size_t count_stretches() const { return stretches_.size(); }
  void issue_stretch(std::span<void* const> blocks, size_t stretch);
  /// Issues what is between the stretches, and leaves each of them to `give`.
  void issue_around(std::span<void* const> blocks, FunctionRef<void(size_t stretch)> give);

  /// The numbers that kernels read, after the `kFaultWords` that they may write.
  [[nodiscard]] Block& tables() const { return block_of(tables_.get()); }
  [[nodiscard]] const CheckedAxes& checked_axes() const { return checked_axes_; }

 private:
  struct KernelStep {
    size_t kernel;
    int64_t table;
    std::vector<int> blocks;
    int64_t groups;
  };

  struct LibraryStep {
    Call* call;
    std::vector<Place> operands;  // In blocks rather than in buffers.
    Place workspace;
  };

  struct CollectiveStep {
    size_t number;
    bool waits;
  };

  struct Stretch {
    size_t first;
    size_t end;
  };

  /// Where the steps of some launches end, and where those launches do.
  struct End {
    size_t step;
    size_t launch;
  };

  void issue(std::span<void* const> blocks, size_t first, size_t end, bool timed = false);
  void find_stretches();
  [[nodiscard]] bool add_library_way(const compiler::Launch& launch, const Options& options);
  [[nodiscard]] std::string refusal_of(const Way& way, const Options& options) const;
  void add(KernelCode code);
  void add(const CallStep& step, const Options& options);
  [[nodiscard]] Place in_block(Place place) const;

  Device& device_;
  const compiler::Plan& plan_;
  std::vector<std::variant<KernelStep, LibraryStep, CollectiveStep>> steps_;
  std::vector<Stretch> stretches_;
  Collectives collectives_{device_};
  std::vector<End> ends_;
  std::vector<std::string> texts_;
  std::vector<void*> kernels_;
  Dims numbers_ = Dims(kFaultWords, 0);
  std::shared_ptr<std::byte> tables_;
  CheckedAxes checked_axes_;
  std::vector<Fallback*> fallbacks_;
  // Kept, so that a run allocates nothing.
  std::vector<void*> arguments_;
  std::vector<runtime::Address> addresses_;
};

}  // namespace impel::gpu
