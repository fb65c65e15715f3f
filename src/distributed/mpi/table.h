// All that passes between the core and the MPI module, a library that is loaded at run time so that
// one build starts on a machine without MPI. One thread calls it at a time.
#pragma once
#include <cstdint>

#include "impel/dtype.h"

namespace impel::mpi {

/// Rises with any change to this file.
inline constexpr int kTableVersion = 1;

/// The name of the module's one export, a `const Table`.
inline constexpr const char* kTableSymbol = "impel_mpi";

/// Null, or what went wrong, which lasts until the next call.
using Problem = const char*;

/// MPI's handles, whatever their types.
enum class Communicator : intptr_t {};
enum class Request : intptr_t {};

/// One of MPI's non-blocking collectives. Where `from` is `to`, it works in place.
struct Call {
  enum class Kind : uint8_t { AllReduce, Reduce, AllGather, Broadcast };

  Kind kind;
  DType dtype;
  const void* from;  ///< Not used by a broadcast.
  void* to;
  int count;
  int root = 0;
};

struct Member {
  Communicator communicator;
  int rank;
  int size;
};

struct Table {
  int version;
  /// Gives all the ranks, and those on this machine.
  Problem (*join)(Member* world, Member* machine);
  /// Those of one colour stay together, in their order.
  Problem (*split)(Communicator whole, int colour, Member* part);

  Problem (*start)(Communicator communicator, const Call* call, Request* request);
  /// It also moves all that is under way along. A request that is over is gone.
  Problem (*test)(Request request, bool* over);

  /// Empty messages which do not wait for their receivers.
  Problem (*signal)(Communicator communicator, int rank, int tag);
  /// Gives -1 if none has come.
  Problem (*receive_signal)(Communicator communicator, int tag, int* rank);

  void (*leave)();
  void (*abort)(int status);
};

}  // namespace impel::mpi
