// What a test can see and set on the simulated CUDA device. docs/simulator.md describes the device.
#pragma once
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>

namespace impel::simulator {

/// Since the process began, or since `reset`.
struct Counters {
  int64_t launches = 0;       ///< Kernels given to a stream, but not those captured or replayed.
  int64_t library_calls = 0;  ///< Likewise.
  int64_t captures = 0;       ///< Those that gave a graph.
  int64_t replays = 0;
  int64_t uploads = 0;
  int64_t downloads = 0;
  /// Times that a host thread waited for a kernel, a library call or a graph, even by way of a
  /// copy.
  int64_t waits_for_work = 0;
  int64_t allocations = 0;
  int64_t pinned_allocations = 0;
  int64_t compilations = 0;
  int64_t loads = 0;
  int64_t collectives = 0;    ///< Groups of NCCL's calls that were given to a stream.
  int64_t communicators = 0;  ///< Those made, less those destroyed or aborted.
  int64_t aborts = 0;
  /// Kernels, library calls and graphs that no event orders against some collective.
  int64_t overlaps = 0;
  int last_algorithm = -1;  ///< Of the latest library call, captured or not.

  /// Calls that broke a rule of CUDA or of a library, and faults of kernels.
  int64_t violations = 0;
  std::string last_violation;
};

enum class Refusal : uint8_t {
  Nothing,
  Epilogues,
  AttentionForward,
  AttentionBackward,
  Everything
};

/// The libraries offer this many algorithms for each call, if they are allowed enough workspace.
inline constexpr int kAlgorithms = 3;

struct Knobs {
  int driver_version = 13000;  ///< 0 for no driver.
  bool has_card = true;
  /// Which card it is. By default each process has one to itself.
  int card = getpid();
  int64_t memory_bytes = int64_t{4} << 30;
  /// 90 for sm_90. Impel reads it once, as it opens the device.
  int architecture = 90;
  /// What cuBLASLt and cuDNN have no algorithm for.
  Refusal refusal =
      std::getenv("IMPEL_SIMULATOR_REFUSE") != nullptr ? Refusal::Everything : Refusal::Nothing;
  /// cuBLASLt does not say whether its ReLU does.
  bool relu_passes_nan = true;
  /// How far each algorithm moves the clock that events read. The favourite is not the fastest.
  std::array<double, kAlgorithms> algorithm_seconds{30e-6, 10e-6, 20e-6};
  /// An algorithm that is offered, and then says that it is not supported.
  int declining = -1;
  /// How many queries of an event say "not ready" before one makes its work run.
  int idle_queries = 2;
  bool has_nccl = true;
  /// Collectives never end, and their communicator reports a remote error.
  bool loses_a_rank = false;
  /// Whether kernels are compiled to report each load and store, for checking against collectives.
  bool watches_kernels = std::getenv("IMPEL_SIMULATOR_WATCH") != nullptr;
  /// Keeps violations off standard error, for a test that causes one on purpose.
  bool quiet = false;
};

[[nodiscard]] Counters counters();

/// Bytes of device memory that are allocated now.
[[nodiscard]] int64_t used_bytes();

/// Change them only while no other thread uses the device.
[[nodiscard]] Knobs& knobs();

/// Stops the device as a kernel's illegal address does, but counts no violation.
void inject_fault();

/// Zeroes the counters, restores the knobs, and revives a device that a fault has stopped.
void reset();

}  // namespace impel::simulator
