// All that passes between the core and a device module, a library that is loaded at run time. The
// module gets kernel text and plain descriptions, and knows nothing of graphs.
#pragma once
#include <array>
#include <cstdint>

namespace impel {
enum class DType : uint8_t;
}

namespace impel::runtime {

/// Rises with any change to this file or to library_call.h.
inline constexpr int kModuleVersion = 4;

/// The name of the module's one export, a `const ModuleTable`.
inline constexpr const char* kModuleSymbol = "impel_module";

struct DeviceFacts {
  std::array<char, 256> name{};
  /// The versions of the driver and the libraries. What is cached for one is not used for another.
  std::array<char, 256> software{};
  int64_t memory_bytes = 0;
  int64_t largest_block = 0;
  int64_t compute_units = 0;
  int architecture = 0;  ///< 90 for sm_90, and 0 for what is not CUDA.
  bool is_cpu = false;
};

/// Null, or what went wrong, which lasts until the thread's next call.
using Problem = const char*;

/// Each does its work in order. They overlap unless `order` says otherwise. Only a module with
/// links has the last.
enum class Queue : uint8_t { Work, Transfers, Collectives };

struct Address {
  void* block = nullptr;
  int64_t offset = 0;
};

struct Bytes {
  const char* data = nullptr;
  int64_t size = 0;
};

struct LibraryCall;

/// As `ir::Exchange`.
enum class Collective : uint8_t { AllReduce, ReduceScatter, AllGather, Broadcast };

/// One array's part in a collective. If they are of one size, `from` may be `to`.
struct Part {
  Address from;
  Address to;
  int64_t count = 0;  ///< The elements of `from` or of `to`, whichever has fewer.
  DType dtype{};
};

/// What is passed as `void*` is opaque, and lasts as long as the process unless it can be released.
/// Any thread may call, but only one at a time gives work to `Queue::Work`.
struct ModuleTable {
  int version;
  /// If there is none, the problem has the cause and the cure.
  Problem (*count_devices)(int* count);
  /// Fails unless the device can run groups of `threads`. It takes none of the device's memory.
  Problem (*describe)(int index, int threads, DeviceFacts* facts);
  Problem (*open)(int index, const DeviceFacts* facts, void** device);

  /// A block is aligned to 256 bytes. If memory is short it is null, which is no problem.
  Problem (*allocate)(void* device, int64_t bytes, void** block);
  /// No queue still uses it.
  void (*release)(void* device, void* block);
  /// Host memory that the device can read by itself.
  Problem (*allocate_pinned)(void* device, int64_t bytes, void** memory);
  /// On `Transfers`. An upload is only queued; a download is over when it returns.
  Problem (*upload)(void* device, Address to, const void* pinned, int64_t bytes);
  Problem (*download)(void* device, void* to, Address from, int64_t bytes);
  /// On `Work`, as is all that follows the events.
  Problem (*copy)(void* device, Address to, Address from, int64_t bytes);

  /// An event is reached when all that its queue was given before it is done.
  Problem (*mark)(void* device, Queue queue, bool timed, void** event);
  /// It need not have been reached.
  void (*release_event)(void* device, void* event);
  Problem (*is_reached)(void* device, void* event, bool* reached);
  /// Makes the calling thread wait.
  Problem (*wait)(void* device, void* event);
  /// Makes `queue` wait.
  Problem (*order)(void* device, Queue queue, void* event);

  /// Threads may compile at once. `binary`, which lasts until the thread's next call, is what
  /// `load` takes in a later process. It is null if none is wanted.
  Problem (*compile)(void* device, const char* source, void** program, Bytes* binary);
  Problem (*load)(void* device, Bytes binary, void** program);
  Problem (*find_kernel)(void* device, void* program, const char* name, void** kernel);
  /// The kernel's parameters are `number`, and then the blocks.
  Problem (*launch)(void* device, void* kernel, int64_t number, void* const* blocks, int count,
                    int64_t groups, int threads);

  // The rest is null in a module that has no libraries, graphs or links.

  /// Finds the library's ways to make `call`, its favourite first. If it has none, that is no
  /// problem, and `refusal` says why until the thread's next call.
  Problem (*plan_call)(void* device, const LibraryCall* call, void** plan, int* algorithms,
                       const char** refusal);
  /// It reads none of its outputs, so it may be repeated.
  Problem (*run_call)(void* device, void* plan, int algorithm, const Address* operands,
                      Address workspace);
  /// Of two timed events that have been reached.
  Problem (*seconds_between)(void* device, void* first, void* second, double* seconds);

  /// Between these, one thread's launches, copies and calls are recorded instead of run, and it
  /// makes no other use of the module. Each of them has been run before.
  Problem (*begin_capture)(void* device);
  Problem (*end_capture)(void* device, void** graph);
  Problem (*replay)(void* device, void* graph);
  /// It may still be running.
  void (*release_graph)(void* device, void* graph);

  // A link joins the devices of some ranks. These calls do not wait for the others. One thread at a
  // time calls on a link, and between two calls that change it, polls it until it is ready.

  /// Fails if the library for links is missing. `card` tells this device from all others, anywhere.
  /// `id`, unless null, is a new one for all the ranks to open. Both last until the thread asks
  /// again.
  Problem (*prepare_link)(void* device, Bytes* card, Bytes* id);
  Problem (*open_link)(void* device, Bytes id, int rank, int size, void** link);
  /// Whether its last call has taken effect. Fails if that or a collective under way has failed.
  Problem (*poll_link)(void* device, void* link, bool* ready);
  /// On `Collectives`, where it is once the link is ready. It is never captured.
  Problem (*collective)(void* device, void* link, Collective kind, const Part* parts, int count);
  /// Once it is ready after this, the link can be released without harm to the other ranks.
  Problem (*flush_link)(void* device, void* link);
  /// An abort may come at any time, and ends its collectives with their outputs unfinished.
  Problem (*release_link)(void* device, void* link, bool abort);
};

}  // namespace impel::runtime
