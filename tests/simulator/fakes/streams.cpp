#include "simulator/fakes/streams.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace impel::simulator {
namespace {

struct Event {
  static constexpr const char* kName = "event";
  bool timed = true;
  std::shared_ptr<Mark> mark;
};

// How many steps of each stream must be done.
using Goals = std::map<Stream*, int64_t>;

int64_t steps_given = 0;
int64_t pending_collectives = 0;

void enqueue(Stream& stream, Stream::Step step) {
  step.serial = ++steps_given;
  stream.pending.push_back(std::move(step));
}

int64_t end_of(const Stream& stream) { return stream.done + std::ssize(stream.pending); }

bool is_reached(const Mark& mark) { return mark.stream->done >= mark.position; }

void add_goal(Goals& goals, Stream& stream, int64_t position) {
  const int64_t known = std::max(goals[&stream], stream.done);
  goals[&stream] = std::max(known, position);
  for (int64_t i = known; i < position; ++i) {
    const auto& awaited = stream.pending[i - stream.done].awaits;
    if (awaited) add_goal(goals, *awaited->stream, awaited->position);
  }
}

// Tells a new step and each pending one that does not come before it of the other's collective.
void find_unordered(Stream& own, Stream::Step& step) {
  Goals before;
  add_goal(before, own, end_of(own));
  const auto tell = [](Stream::Step& told, const Work& other) {
    if (!other.can_end) return;
    if (told.beside.empty() && told.work.computes) ++tally().overlaps;
    told.beside.insert(told.beside.end(), other.accesses.begin(), other.accesses.end());
  };
  for (const auto& [handle, stream] : Handles<Stream>::all()) {
    for (int64_t i = std::max(before[stream.get()], stream->done); i < end_of(*stream); ++i) {
      Stream::Step& other = stream->pending[i - stream->done];
      tell(step, other.work);
      tell(other, step.work);
    }
  }
}

// Of the steps that may run, the one given last: the opposite of what luck usually brings.
Stream* next_to_run(const Goals& goals) {
  Stream* next = nullptr;
  for (const auto& [stream, position] : goals) {
    if (stream->done >= position) continue;
    const Stream::Step& step = stream->pending.front();
    if (step.awaits && !is_reached(*step.awaits)) continue;
    if (step.work.can_end && !step.work.can_end()) continue;
    if (next == nullptr || step.serial > next->pending.front().serial) next = stream;
  }
  return next;
}

// Returns whether anything but copies ran.
bool run_until(Stream& goal, int64_t position) {
  Goals goals;
  add_goal(goals, goal, position);
  bool computed = false;
  while (Stream* stream = next_to_run(goals)) {
    const Stream::Step step = std::move(stream->pending.front());
    stream->pending.pop_front();
    ++stream->done;
    if (step.awaits) stream->clock = std::max(stream->clock, step.awaits->time);
    if (step.reaches) step.reaches->time = stream->clock;
    if (!step.work.run) continue;
    stream->clock += step.work.seconds;
    computed = computed || step.work.computes;
    if (step.work.can_end) --pending_collectives;
    try {
      run_beside(step.beside, step.work.accesses, step.work.run);
    } catch (const Violation& fault) {
      stop_device(fault);
    }
  }
  return computed;
}

void wait_until(Stream& stream, int64_t position) {
  if (run_until(stream, position)) ++tally().waits_for_work;
  if (stream.done < position) answer(cudaErrorNotReady);
}

// A wait for another rank lets go of the lock, so that some other thread can abort it.
cudaError_t patiently(const char* call, FunctionRef<void()> wait) {
  for (;; std::this_thread::sleep_for(std::chrono::microseconds(200))) {
    if (const cudaError_t status = guarded(call, wait); status != cudaErrorNotReady) return status;
  }
}

Stream& stream_to_wait_for(cudaStream_t handle) {
  Stream& stream = *stream_of(handle);
  if (stream.capture) {
    void_capture(*stream.capture, cudaErrorStreamCaptureUnsupported,
                 "the stream is being captured");
  }
  forbid_during_capture();
  return stream;
}

// Null if the event was never recorded, which CUDA counts as reached.
Mark* mark_to_wait_for(cudaEvent_t event) {
  Mark* mark = Handles<Event>::get(event)->mark.get();
  if (mark != nullptr && mark->capture) {
    void_capture(*mark->capture, cudaErrorCapturedEvent, "the event was recorded in a capture");
  }
  forbid_during_capture();
  return mark;
}

}  // namespace

const std::shared_ptr<Stream>& stream_of(cudaStream_t stream) {
  if (stream == nullptr || stream == cudaStreamLegacy) {
    forbid_during_any_capture(cudaErrorStreamCaptureImplicit, "it uses the legacy default stream");
    refuse(cudaErrorNotSupported, "the legacy default stream is not simulated");
  }
  return Handles<Stream>::get(stream);
}

void submit(cudaStream_t handle, Work work) {
  Stream& stream = *stream_of(handle);
  if (stream.capture) return record_in_capture(stream, std::move(work));
  Stream::Step step{.work = std::move(work)};
  if (step.work.can_end) ++pending_collectives;
  if (pending_collectives > 0) find_unordered(stream, step);
  enqueue(stream, std::move(step));
}

Mark mark_at_end(cudaStream_t stream) { return {stream_of(stream), end_of(*stream_of(stream))}; }

bool advance_to(const Mark& mark) {
  run_until(*mark.stream, mark.position);
  return is_reached(mark);
}

int64_t count_steps_given() { return steps_given; }

bool is_queued_on(const char* begin, const char* end) {
  const auto inside = [&](const void* address) { return begin <= address && address < end; };
  for (const auto& [handle, stream] : Handles<Stream>::all()) {
    for (const Stream::Step& step : stream->pending) {
      if (std::ranges::any_of(step.work.addresses, inside)) return true;
    }
  }
  return false;
}

}  // namespace impel::simulator

using namespace impel::simulator;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return guarded(__func__, [&] { Handles<Stream>::create(stream); });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  return guarded(__func__, [&] {
    *lowest = 0;
    *highest = -5;
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return guarded(__func__, [&] {
    Stream& stream = stream_to_wait_for(handle);
    run_until(stream, end_of(stream));
    Handles<Stream>::destroy(handle);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return patiently(__func__, [&] {
    Stream& stream = stream_to_wait_for(handle);
    wait_until(stream, end_of(stream));
  });
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  return guarded(__func__, [&] {
    Stream& stream = stream_to_wait_for(handle);
    if (stream.pending.empty()) return;
    run_until(stream, stream.done + 1);
    answer(cudaErrorNotReady);
  });
}

cudaError_t cudaDeviceSynchronize() {
  return patiently(__func__, [] {
    forbid_during_any_capture(cudaErrorStreamCaptureUnsupported, "it waits for a captured stream");
    for (const auto& [handle, stream] : Handles<Stream>::all()) {
      wait_until(*stream, end_of(*stream));
    }
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return guarded(__func__, [&] {
    Handles<Event>::create(event, {.timed = (flags & cudaEventDisableTiming) == 0});
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return guarded(__func__, [&] { Handles<Event>::destroy(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  return guarded(__func__, [&] {
    const std::shared_ptr<Stream>& stream = stream_of(handle);
    const auto mark = std::make_shared<Mark>(Mark{stream, end_of(*stream) + 1});
    Handles<Event>::get(event)->mark = mark;
    if (stream->capture) return mark_in_capture(*mark);
    enqueue(*stream, {.reaches = mark});
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned /*flags*/) {
  return guarded(__func__, [&] {
    const std::shared_ptr<Stream>& stream = stream_of(handle);
    const std::shared_ptr<Mark>& mark = Handles<Event>::get(event)->mark;
    if (!mark) return;
    if (stream->capture || mark->capture) return wait_in_capture(stream, *mark);
    enqueue(*stream, {.awaits = mark});
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return patiently(__func__, [&] {
    if (const Mark* mark = mark_to_wait_for(event)) wait_until(*mark->stream, mark->position);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return guarded(__func__, [&] {
    Mark* mark = mark_to_wait_for(event);
    if (mark == nullptr || is_reached(*mark)) return;
    if (mark->queries++ < knobs().idle_queries) return answer(cudaErrorNotReady);
    if (!advance_to(*mark)) answer(cudaErrorNotReady);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return guarded(__func__, [&] {
    const auto time_of = [](cudaEvent_t event) {
      const Mark* mark = mark_to_wait_for(event);
      if (mark == nullptr || !Handles<Event>::get(event)->timed) {
        refuse(cudaErrorInvalidResourceHandle, "the event is untimed or was never recorded");
      }
      if (!is_reached(*mark)) refuse(cudaErrorNotReady, "the event has not been reached");
      return mark->time;
    };
    *milliseconds = static_cast<float>(1e3 * (time_of(end) - time_of(start)));
  });
}
