// NCCL's communicators and groups. Only the kind that does not block is simulated.
#include <algorithm>
#include <chrono>
#include <random>
#include <thread>
#include <utility>

#include "simulator/fakes/collective.h"
#include "simulator/fakes/mailbox.h"
#include "simulator/fakes/streams.h"

namespace impel::simulator {
namespace {

struct Communicator {
  static constexpr const char* kName = "communicator";
  enum class State : uint8_t { Joining, Ready, Queueing, Finalizing, Finalized, Gone };

  Mailbox mailbox;
  State state = State::Joining;
  /// The group that has ended, but is not yet on its stream.
  std::function<void()> queue = {};
  /// Where each of those that are queued ends.
  std::deque<Mark> queued = {};
};

using CommunicatorPtr = std::shared_ptr<Communicator>;
using CommState = Communicator::State;

struct Group {
  int depth = 0;
  CommunicatorPtr communicator;
  cudaStream_t stream = nullptr;
  std::vector<Collective> calls;
};

thread_local Group open_group;

ncclResult_t nccl_call(const char* name, FunctionRef<void()> body) {
  const cudaError_t status = guarded(name, body);
  if (status == cudaErrorNotReady) return ncclInProgress;
  return status == cudaSuccess ? ncclSuccess : ncclInvalidUsage;
}

const CommunicatorPtr& outside_group(ncclComm_t handle) {
  require(open_group.depth == 0, "a group is still open");
  return Handles<Communicator>::get(handle);
}

// Streams are lazy, but a real card works on while its host does something else, such as wait in
// MPI. So a collective that another rank is waiting for is run once the host gives no more work.
void serve_other_ranks(const CommunicatorPtr& own) {
  int64_t given = 0;
  const auto serve = [&] {
    if (own->state == CommState::Gone) return answer(cudaErrorNotReady);
    if (std::exchange(given, count_steps_given()) != count_steps_given()) return;
    while (!own->queued.empty() && own->mailbox.count_arrived() > 0) {
      if (!advance_to(Mark(own->queued.front()))) return;
    }
  };
  while (guarded("a collective", serve) == cudaSuccess) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

bool has_met_the_others(Communicator& own, const std::vector<Collective>& calls) {
  if (own.state == CommState::Gone) return true;
  if (knobs().loses_a_rank) return false;
  if (!own.mailbox.has_sent()) {
    std::string text;
    std::string data;
    for (const Collective& call : calls) {
      text += (text.empty() ? "" : " with ") + call.describe();
      data.append(call.input().begin, call.input().end);
    }
    own.mailbox.send(text, data);
  }
  return own.mailbox.have_all_arrived();
}

void interpret_group(Communicator& own, const std::vector<Collective>& calls) {
  own.queued.pop_front();
  if (own.state == CommState::Gone) return;
  const std::vector<std::string> letters = own.mailbox.collect();
  std::vector<const char*> inputs;
  inputs.reserve(letters.size());
  for (const std::string& letter : letters) inputs.push_back(letter.data());
  for (const Collective& call : calls) {
    call.interpret(inputs);
    for (const char*& input : inputs) input += call.input().end - call.input().begin;
  }
}

void queue_group(const Group& group) {
  const auto& [depth, own, stream, calls] = group;
  Work work{.run = [group] { interpret_group(*group.communicator, group.calls); },
            .seconds = 10e-6,
            .computes = true,
            .can_end = [group] { return has_met_the_others(*group.communicator, group.calls); }};
  for (const Collective& call : calls) {
    work.addresses.insert(work.addresses.end(), {call.from, call.to});
    work.accesses.insert(work.accesses.end(), {call.input(), call.output()});
  }
  submit(stream, std::move(work));
  own->queued.push_back(mark_at_end(stream));
  ++tally().collectives;
}

// It reaches its stream only at the next poll, so an event that is recorded too soon shows.
void end_group() {
  Group group = std::exchange(open_group, {});
  if (group.calls.empty()) return;
  Communicator& own = *group.communicator;
  own.state = CommState::Queueing;
  own.queue = [group = std::move(group)] { queue_group(group); };
  answer(cudaErrorNotReady);
}

void add_call(Collective call, ncclRedOp_t op, ncclComm_t handle, cudaStream_t stream) {
  const CommunicatorPtr& own = Handles<Communicator>::get(handle);
  require(own->state == CommState::Ready, "the communicator is not ready");
  require(op == ncclSum, "only sums are simulated");
  if (is_capturing(stream)) {
    void_capture(stream, cudaErrorStreamCaptureUnsupported,
                 "all the ranks would have to capture it together, which is not simulated");
  }
  call.rank = own->mailbox.rank();
  call.size = own->mailbox.size();
  call.check_memory();
  for (const Collective& other : open_group.calls) {
    require(open_group.communicator == own && open_group.stream == stream,
            "a group of several communicators or streams is not simulated");
    require(!call.output().conflicts_with(other.output()) &&
                !call.output().conflicts_with(other.input()) &&
                !call.input().conflicts_with(other.output()),
            "it overlaps another call of its group");
  }
  open_group.communicator = own;
  open_group.stream = stream;
  open_group.calls.push_back(call);
  if (open_group.depth == 0) end_group();
}

void finish_joining(const CommunicatorPtr& own) {
  const std::vector<std::string> cards = own->mailbox.collect();
  own->state = CommState::Ready;
  if (cards.size() > 1) std::thread(serve_other_ranks, own).detach();
  require(std::count(cards.begin(), cards.end(), cards[own->mailbox.rank()]) == 1,
          "two ranks are on the same GPU");
}

ncclResult_t poll_communicator(const CommunicatorPtr& own) {
  if (knobs().loses_a_rank && !own->queued.empty()) return ncclRemoteError;
  if (own->state == CommState::Queueing) {
    own->state = CommState::Ready;
    std::exchange(own->queue, {})();
  } else if (own->state == CommState::Joining || own->state == CommState::Finalizing) {
    if (!own->mailbox.have_all_arrived()) return ncclInProgress;
    if (own->state == CommState::Joining) {
      finish_joining(own);
    } else {
      own->state = CommState::Finalized;
      std::ignore = own->mailbox.collect();
    }
  }
  return ncclSuccess;
}

void remove_communicator(ncclComm_t handle) {
  Communicator& own = *Handles<Communicator>::get(handle);
  own.state = CommState::Gone;
  own.queue = {};
  own.mailbox.clear();
  Handles<Communicator>::destroy(handle);
  --tally().communicators;
}

}  // namespace
}  // namespace impel::simulator

using namespace impel::simulator;

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error"
                                   : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  return cudaGetErrorString(cudaErrorInvalidValue);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return nccl_call(__func__, [&] {
    std::random_device random;
    *id = {};
    fmt::format_to(id->internal, "impel-nccl-{:08x}{:08x}", random(), random());
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return nccl_call(__func__, [&] {
    forbid_during_capture();
    require(config != nullptr && config->blocking == 0, "a communicator that blocks can hang");
    require(0 <= rank && rank < size, "there is no rank {} among {}", rank, size);
    require(std::string_view(id.internal, sizeof id).starts_with("impel-nccl-"),
            "the id is not from ncclGetUniqueId");
    Handles<Communicator>::create(comm, {Mailbox(id.internal, rank, size)});
    Handles<Communicator>::get(*comm)->mailbox.send(fmt::format("a communicator of {}", size),
                                                    std::to_string(knobs().card));
    ++tally().communicators;
    answer(cudaErrorNotReady);
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return nccl_call(__func__, [&] { *state = poll_communicator(outside_group(comm)); });
}

// It is a round like any other, so a rank that has made fewer calls shows.
ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return nccl_call(__func__, [&] {
    Communicator& own = *outside_group(comm);
    require(own.state == CommState::Ready, "the communicator is not ready");
    require(own.queued.empty(), "finalizing behind queued collectives is not simulated");
    own.state = CommState::Finalizing;
    own.mailbox.send("ncclCommFinalize", "");
    answer(cudaErrorNotReady);
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return nccl_call(__func__, [&] {
    require(outside_group(comm)->state == CommState::Finalized, "it would block until finalized");
    remove_communicator(comm);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return nccl_call(__func__, [&] {
    remove_communicator(comm);
    ++tally().aborts;
  });
}

ncclResult_t ncclGroupStart() {
  return nccl_call(__func__, [] { ++open_group.depth; });
}

ncclResult_t ncclGroupEnd() {
  return nccl_call(__func__, [] {
    require(open_group.depth > 0, "no group is open");
    if (--open_group.depth == 0) end_group();
  });
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return nccl_call(__func__, [&] {
    add_call({Collective::Kind::AllReduce, from, to, count, type}, op, comm, stream);
  });
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return nccl_call(__func__, [&] {
    add_call({Collective::Kind::ReduceScatter, from, to, count, type}, op, comm, stream);
  });
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return nccl_call(__func__, [&] {
    add_call({Collective::Kind::AllGather, from, to, count, type}, ncclSum, comm, stream);
  });
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return nccl_call(__func__, [&] {
    add_call({Collective::Kind::Broadcast, from, to, count, type, root}, ncclSum, comm, stream);
  });
}
