// Streams are lazy: work runs only when a wait on the host needs it, and then in the most awkward
// order that the events allow. So a missing dependency gives a wrong result every time.
#pragma once
#include <deque>
#include <functional>
#include <vector>

#include "simulator/fakes/card.h"
#include "simulator/fakes/hazards.h"

namespace impel::simulator {

/// A kernel, a library call, a copy, a collective or a graph, with its arguments frozen.
struct Work {
  std::function<void()> run;
  std::vector<const void*> addresses;  ///< The device and pinned memory that it uses.
  double seconds = 2e-6;
  bool computes = false;  ///< False for a copy.
  /// As far as they are known before it runs, which a kernel's are not.
  std::vector<Access> accesses;
  /// Set for a collective alone. It is asked once all before it is done, and until it agrees.
  std::function<bool()> can_end;
};

/// Queues `work`, or records it if the stream is being captured.
void submit(cudaStream_t stream, Work work);

/// Whether work that has not run has an address in this range.
[[nodiscard]] bool is_queued_on(const char* begin, const char* end);

[[nodiscard]] bool is_capturing(cudaStream_t stream);

/// Refuses, and makes the stream's capture end with no graph.
[[noreturn]] void void_capture(cudaStream_t stream, cudaError_t status, std::string_view why);

/// For the calls that CUDA deems unsafe: refuses them, and voids the capture, if this thread is
/// capturing or another is in global mode.
void forbid_during_capture();

// The rest is shared by streams.cpp, capture.cpp and nccl.cpp.

struct Capture;
struct Stream;

/// One recording of an event.
struct Mark {
  std::shared_ptr<Stream> stream;
  int64_t position = 0;  ///< How many steps of the stream come before it, itself included.
  double time = 0;
  int queries = 0;
  std::shared_ptr<Capture> capture;  ///< If it was recorded in one.
};

struct Stream {
  static constexpr const char* kName = "stream";

  struct Step {
    int64_t serial = 0;  ///< Its place among all the steps of all streams.
    Work work;
    std::shared_ptr<Mark> awaits, reaches;
    std::vector<Access> beside;  ///< Of the collectives that are neither before nor after it.
  };

  std::deque<Step> pending;
  int64_t done = 0;
  double clock = 0;
  std::shared_ptr<Capture> capture;
};

[[nodiscard]] const std::shared_ptr<Stream>& stream_of(cudaStream_t stream);

/// The place after all that the stream has been given.
[[nodiscard]] Mark mark_at_end(cudaStream_t stream);
/// Runs what comes before `mark`. False if a collective is still waiting for another rank.
[[nodiscard]] bool advance_to(const Mark& mark);
/// To all streams, ever.
[[nodiscard]] int64_t count_steps_given();

void record_in_capture(Stream& stream, Work work);
void mark_in_capture(Mark& mark);
void wait_in_capture(const std::shared_ptr<Stream>& stream, const Mark& mark);
[[noreturn]] void void_capture(Capture& capture, cudaError_t status, std::string_view why);
/// Refuses, and voids them all, if any thread is capturing.
void forbid_during_any_capture(cudaError_t status, std::string_view why);

}  // namespace impel::simulator
