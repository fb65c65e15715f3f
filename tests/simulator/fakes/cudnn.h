// The plain descriptions of cuDNN's calls, interpreted as cuDNN documents them.
#pragma once
#include <span>

#include "runtime/library_call.h"
#include "simulator/fakes/streams.h"

namespace impel::simulator {

/// If there are no algorithms, `refusal` says why.
cudaError_t plan_in_cudnn(const runtime::LibraryCall& call, int* algorithms, const char** refusal);
cudaError_t run_in_cudnn(const runtime::LibraryCall& call, int algorithm,
                         std::span<void* const> operands, void* workspace, cudaStream_t stream);

// The rest is in convolution.cpp and attention.cpp, or is for them.

/// Each refuses a description that cuDNN is not documented to take, and returns why cuDNN would
/// have no engine for a sound one, or null.
[[nodiscard]] const char* check(const runtime::LibraryCall& call, const runtime::ConvCall& conv);
[[nodiscard]] const char* check(const runtime::LibraryCall& call,
                                const runtime::AttentionCall& attention);

/// Each checks the operands' memory, and returns the work to be queued.
[[nodiscard]] Work work_of(const runtime::LibraryCall& call, const runtime::ConvCall& conv,
                           std::span<void* const> operands);
[[nodiscard]] Work work_of(const runtime::LibraryCall& call,
                           const runtime::AttentionCall& attention,
                           std::span<void* const> operands);

/// Gathers a call's operands, and refuses one that is misplaced or that shares an output's bytes.
class Operands {
 public:
  void add(std::string_view name, const void* address, int64_t bytes, bool written);
  /// The work of a call with these operands.
  [[nodiscard]] Work used_by(std::function<void()> run) const;

 private:
  struct Range {
    std::string_view name;
    Access access;
  };

  std::vector<Range> ranges_;
};

}  // namespace impel::simulator
