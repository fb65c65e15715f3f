// The CUDA module's table. It uses the runtime API alone, which starts without a driver.
#include <atomic>
#include <limits>
#include <mutex>
#include <vector>

#include "backends/cuda/cards.h"
#include "backends/cuda/nccl.h"
#include "backends/cuda/nvrtc.h"
#include "backends/cuda/plan.h"
#include "backends/cuda/status.h"
#include "runtime/guarded.h"

namespace impel::cuda {
namespace {

using runtime::Address;
using runtime::AttentionCall;
using runtime::Bytes;
using runtime::guarded;
using runtime::LibraryCall;
using runtime::Problem;
using runtime::Queue;

struct Call {
  std::unique_ptr<Plan> plan;
  size_t operands;
};

struct Device {
  Card card;
  cudaStream_t transfers = nullptr;
  cudaStream_t collectives = nullptr;  ///< From the first link on.
  std::vector<std::unique_ptr<Call>> calls;
  /// A release cannot report its failure, so the next call does.
  std::atomic<cudaError_t> failed_release = cudaSuccess;

  [[nodiscard]] cudaStream_t stream(Queue queue) const {
    if (queue == Queue::Collectives) return collectives;
    return queue == Queue::Work ? card.work : transfers;
  }
};

// The current device belongs to the thread, and any thread may call.
template <auto kFunction, class... Args>
void enter(Device* device, Args... args) {
  check(device->failed_release.exchange(cudaSuccess), "an earlier release");
  IMPEL_CALL(cudaSetDevice, device->card.index);
  kFunction(*device, args...);
}

template <auto kFunction, class... Args>
Problem on_device(void* device, Args... args) {
  return guarded<enter<kFunction, Args...>>(static_cast<Device*>(device), args...);
}

template <cudaError_t (*kRelease)(void*)>
void releasing(void* opaque, void* object) {
  Device& device = *static_cast<Device*>(opaque);
  cudaError_t status = IMPEL_IMPORT(cudaSetDevice)(device.card.index);
  if (status == cudaSuccess) status = kRelease(object);
  if (status != cudaSuccess) device.failed_release = status;
}

void* pointer_to(Address address) {
  return address.block == nullptr ? nullptr : static_cast<char*>(address.block) + address.offset;
}

void count_devices(int* count) { *count = count_cards(); }

void describe(int index, int threads, runtime::DeviceFacts* facts) {
  *facts = facts_of_card(index, threads);
}

void open(int index, const runtime::DeviceFacts* facts, void** opened) {
  auto device = std::make_unique<Device>();
  device->card = {.index = index, .architecture = facts->architecture};
  IMPEL_CALL(cudaSetDevice, index);
  // They must not wait for the default stream, which the program around us may use.
  IMPEL_CALL(cudaStreamCreateWithFlags, &device->card.work, cudaStreamNonBlocking);
  IMPEL_CALL(cudaStreamCreateWithFlags, &device->transfers, cudaStreamNonBlocking);
  *opened = device.release();
}

// Memory.

void allocate(Device& /*device*/, int64_t bytes, void** block) {
  *block = try_to_allocate(std::max<int64_t>(bytes, 1));
}

cudaError_t release(void* block) { return IMPEL_IMPORT(cudaFree)(block); }

void allocate_pinned(Device& /*device*/, int64_t bytes, void** memory) {
  IMPEL_CALL(cudaHostAlloc, memory, bytes, cudaHostAllocDefault);
}

void upload(Device& device, Address to, const void* pinned, int64_t bytes) {
  IMPEL_CALL(cudaMemcpyAsync, pointer_to(to), pinned, bytes, cudaMemcpyHostToDevice,
             device.transfers);
}

void download(Device& device, void* to, Address from, int64_t bytes) {
  IMPEL_CALL(cudaMemcpyAsync, to, pointer_to(from), bytes, cudaMemcpyDeviceToHost,
             device.transfers);
  IMPEL_CALL(cudaStreamSynchronize, device.transfers);
}

void copy(Device& device, Address to, Address from, int64_t bytes) {
  IMPEL_CALL(cudaMemcpyAsync, pointer_to(to), pointer_to(from), bytes, cudaMemcpyDeviceToDevice,
             device.card.work);
}

// Events.

cudaEvent_t as_event(void* event) { return static_cast<cudaEvent_t>(event); }

void mark(Device& device, Queue queue, bool timed, void** event) {
  cudaEvent_t made = nullptr;
  IMPEL_CALL(cudaEventCreateWithFlags, &made, timed ? cudaEventDefault : cudaEventDisableTiming);
  IMPEL_CALL(cudaEventRecord, made, device.stream(queue));
  *event = made;
}

cudaError_t release_event(void* event) { return IMPEL_IMPORT(cudaEventDestroy)(as_event(event)); }

void is_reached(Device& /*device*/, void* event, bool* reached) {
  const cudaError_t status = IMPEL_IMPORT(cudaEventQuery)(as_event(event));
  *reached = status == cudaSuccess;
  if (status == cudaErrorNotReady) return forget_error();
  check(status, "cudaEventQuery");
}

void wait(Device& /*device*/, void* event) { IMPEL_CALL(cudaEventSynchronize, as_event(event)); }

void order(Device& device, Queue queue, void* event) {
  IMPEL_CALL(cudaStreamWaitEvent, device.stream(queue), as_event(event), cudaEventWaitDefault);
}

void seconds_between(Device& /*device*/, void* first, void* second, double* seconds) {
  float milliseconds = 0;
  IMPEL_CALL(cudaEventElapsedTime, &milliseconds, as_event(first), as_event(second));
  *seconds = milliseconds / 1e3;
}

// Kernels.

void load(Device& /*device*/, Bytes binary, void** program) {
  // The driver reads it as an ELF file, so it must be aligned, and keeps a copy.
  const std::vector<char> cubin(binary.data, binary.data + binary.size);
  cudaLibrary_t library = nullptr;
  IMPEL_CALL(cudaLibraryLoadData, &library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  *program = library;
}

void compile(Device& device, const char* source, void** program, Bytes* binary) {
  thread_local std::vector<char> cubin;
  cubin = compile_cubin(source, device.card.architecture);
  const Bytes bytes{cubin.data(), std::ssize(cubin)};
  load(device, bytes, program);
  if (binary != nullptr) *binary = bytes;
}

void find_kernel(Device& /*device*/, void* program, const char* name, void** kernel) {
  cudaKernel_t found = nullptr;
  IMPEL_CALL(cudaLibraryGetKernel, &found, static_cast<cudaLibrary_t>(program), name);
  *kernel = found;
}

void launch(Device& device, void* kernel, int64_t number, void* const* blocks, int count,
            int64_t groups, int threads) {
  if (groups > std::numeric_limits<int32_t>::max()) {
    fail<RunError>("a kernel of {} groups is more than CUDA can launch", groups);
  }
  // The runtime takes each argument's address, and only reads it.
  thread_local std::vector<void*> arguments;
  arguments.assign(1, &number);
  for (int i = 0; i < count; ++i) {
    arguments.push_back(static_cast<void*>(const_cast<void**>(blocks + i)));
  }
  IMPEL_CALL(cudaLaunchKernel, kernel, dim3(static_cast<unsigned>(groups)),
             dim3(static_cast<unsigned>(threads)), arguments.data(), 0, device.card.work);
}

// Libraries.

// cuDNN's dropout is not ours, so the two passes go to it together or not at all.
std::unique_ptr<Plan> plan_with_dropout(const Card& card, const LibraryCall& call) {
  LibraryCall other = call;
  auto& attention = std::get<AttentionCall>(other.work);
  attention.backward = !attention.backward;
  std::swap(other.workspace_bytes, attention.other_workspace_bytes);
  check_cudnn_support(card, other);
  check_cudnn_support(card, call);
  try {
    return plan_cudnn(card, call);
  } catch (const Refusal& refusal) {
    fail<RunError>("{}, and our own attention would drop other weights than its other pass does",
                   refusal.what());
  }
}

std::unique_ptr<Plan> plan_in_library(const Card& card, const LibraryCall& call) {
  if (std::holds_alternative<runtime::ProductCall>(call.work)) return plan_product(card, call);
  const auto* attention = std::get_if<AttentionCall>(&call.work);
  if (attention != nullptr && attention->dropout > 0) return plan_with_dropout(card, call);
  return plan_cudnn(card, call);
}

void plan_call(Device& device, const LibraryCall* call, void** plan, int* algorithms,
               const char** refusal) {
  static std::mutex planning;
  const std::scoped_lock lock(planning);
  const auto operands = [](const auto& work) -> size_t { return work.kOperands; };
  try {
    device.calls.push_back(std::make_unique<Call>(
        Call{plan_in_library(device.card, *call), std::visit(operands, call->work)}));
    *plan = device.calls.back().get();
    *algorithms = device.calls.back()->plan->algorithms();
    *refusal = nullptr;
  } catch (const Refusal& error) {
    thread_local std::string reason;
    reason = error.what();
    *plan = nullptr;
    *algorithms = 0;
    *refusal = reason.c_str();
  }
}

void run_call(Device& /*device*/, void* plan, int algorithm, const Address* operands,
              Address workspace) {
  const Call& call = *static_cast<Call*>(plan);
  std::array<void*, AttentionCall::kOperands> pointers{};
  for (size_t i = 0; i < call.operands; ++i) pointers.at(i) = pointer_to(operands[i]);
  call.plan->run(algorithm, std::span(pointers).first(call.operands), pointer_to(workspace));
}

// Graphs.

void begin_capture(Device& device) {
  // In the global mode, a thread that loads data could not allocate or wait meanwhile.
  IMPEL_CALL(cudaStreamBeginCapture, device.card.work, cudaStreamCaptureModeThreadLocal);
}

void end_capture(Device& device, void** graph) {
  cudaGraph_t captured = nullptr;
  IMPEL_CALL(cudaStreamEndCapture, device.card.work, &captured);
  cudaGraphExec_t executable = nullptr;
  const cudaError_t status = IMPEL_IMPORT(cudaGraphInstantiate)(&executable, captured, 0);
  IMPEL_CALL(cudaGraphDestroy, captured);
  check(status, "cudaGraphInstantiate");
  *graph = executable;
}

void replay(Device& device, void* graph) {
  IMPEL_CALL(cudaGraphLaunch, static_cast<cudaGraphExec_t>(graph), device.card.work);
}

cudaError_t release_graph(void* graph) {
  return IMPEL_IMPORT(cudaGraphExecDestroy)(static_cast<cudaGraphExec_t>(graph));
}

// Links.

void prepare_link(Device& device, Bytes* card, Bytes* id) {
  thread_local std::string uuid;
  thread_local std::string new_id;
  load_nccl();
  uuid = uuid_of_card(device.card.index);
  *card = {uuid.data(), std::ssize(uuid)};
  if (id == nullptr) return;
  new_id = new_link_id();
  *id = {new_id.data(), std::ssize(new_id)};
}

// All links share one stream. NCCL can deadlock if ranks run two communicators in different orders.
void open_with_stream(Device& device, Bytes id, int rank, int size, void** link) {
  if (device.collectives == nullptr) {
    // Of the highest priority, or a collective would wait until a large kernel had no groups left.
    int lowest = 0;
    int highest = 0;
    IMPEL_CALL(cudaDeviceGetStreamPriorityRange, &lowest, &highest);
    IMPEL_CALL(cudaStreamCreateWithPriority, &device.collectives, cudaStreamNonBlocking, highest);
  }
  *link = open_link(id, rank, size);
}

void poll_link(Device& /*device*/, void* link, bool* ready) { *ready = is_link_ready(link); }

void collective(Device& device, void* link, runtime::Collective kind, const runtime::Part* parts,
                int count) {
  queue_collective(link, kind, std::span(parts, count), device.collectives);
}

void flush(Device& /*device*/, void* link) { flush_link(link); }

// Not through `enter`, since a card that has failed must not stop an abort.
void end_link(void* device, void* link, bool abort) {
  if (IMPEL_IMPORT(cudaSetDevice)(static_cast<Device*>(device)->card.index) != cudaSuccess) {
    forget_error();
  }
  release_link(link, abort);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const runtime::ModuleTable impel_module{
    .version = runtime::kModuleVersion,
    .count_devices = guarded<count_devices>,
    .describe = guarded<describe>,
    .open = guarded<open>,
    .allocate = on_device<allocate>,
    .release = releasing<release>,
    .allocate_pinned = on_device<allocate_pinned>,
    .upload = on_device<upload>,
    .download = on_device<download>,
    .copy = on_device<copy>,
    .mark = on_device<mark>,
    .release_event = releasing<release_event>,
    .is_reached = on_device<is_reached>,
    .wait = on_device<wait>,
    .order = on_device<order>,
    .compile = on_device<compile>,
    .load = on_device<load>,
    .find_kernel = on_device<find_kernel>,
    .launch = on_device<launch>,
    .plan_call = on_device<plan_call>,
    .run_call = on_device<run_call>,
    .seconds_between = on_device<seconds_between>,
    .begin_capture = on_device<begin_capture>,
    .end_capture = on_device<end_capture>,
    .replay = on_device<replay>,
    .release_graph = releasing<release_graph>,
    .prepare_link = on_device<prepare_link>,
    .open_link = on_device<open_with_stream>,
    .poll_link = on_device<poll_link>,
    .collective = on_device<collective>,
    .flush_link = on_device<flush>,
    .release_link = guarded<end_link>,
};

}  // namespace impel::cuda
