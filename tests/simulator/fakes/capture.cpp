// Stream capture and graphs, by the rules of "CUDA Graphs" in the CUDA programming guide.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <set>
#include <thread>

#include "simulator/fakes/memory.h"
#include "simulator/fakes/streams.h"

namespace impel::simulator {

struct Capture {
  Stream* origin = nullptr;
  cudaStreamCaptureMode mode{};
  std::thread::id thread;
  bool voided = false;
  std::vector<Work> nodes;
  /// The streams that it has spread to, each with the nodes that its next would come after.
  std::map<Stream*, std::set<size_t>> behind;
  /// The same for each recording of an event.
  std::vector<std::set<size_t>> behind_marks;
};

namespace {

struct Graph {
  static constexpr const char* kName = "graph";
  std::vector<Work> nodes;
};

struct ExecutableGraph {
  static constexpr const char* kName = "executable graph";
  std::vector<Work> nodes;
};

using Ongoing = std::vector<std::shared_ptr<Capture>>;

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

Capture& intact_capture_of(const Stream& stream) {
  if (stream.capture->voided) {
    refuse(cudaErrorStreamCaptureInvalidated, "an earlier call voided the capture");
  }
  return *stream.capture;
}

bool forbids_unsafe_calls(const Capture& capture) {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return false;
  if (capture.thread == std::this_thread::get_id()) {
    return capture.mode != cudaStreamCaptureModeRelaxed;
  }
  return capture.mode == cudaStreamCaptureModeGlobal && thread_mode == cudaStreamCaptureModeGlobal;
}

void end_capture(Stream& stream, cudaGraph_t* graph) {
  *graph = nullptr;
  const std::shared_ptr<Capture> capture = stream.capture;
  if (!capture) refuse(cudaErrorIllegalState, "the stream is not being captured");
  if (capture->origin != &stream) {
    void_capture(*capture, cudaErrorStreamCaptureUnmatched, "it began on another stream");
  }
  if (capture->mode != cudaStreamCaptureModeRelaxed &&
      capture->thread != std::this_thread::get_id()) {
    refuse(cudaErrorStreamCaptureWrongThread, "the capture began on another thread");
  }
  for (const auto& [member, nodes] : capture->behind) member->capture = nullptr;
  std::erase(lasting<Ongoing>(), capture);
  if (capture->voided) return answer(cudaErrorStreamCaptureInvalidated);
  if (capture->behind[&stream].size() != capture->nodes.size()) {
    refuse(cudaErrorStreamCaptureUnjoined, "a forked stream has not rejoined");
  }
  Handles<Graph>::create(graph, {std::move(capture->nodes)});
  ++tally().captures;
}

Work whole(const std::shared_ptr<ExecutableGraph>& graph) {
  Work work{.seconds = 0, .computes = true};
  work.run = [graph] {
    for (const Work& node : graph->nodes) node.run();
  };
  for (const Work& node : graph->nodes) {
    work.seconds += node.seconds;
    work.accesses.insert(work.accesses.end(), node.accesses.begin(), node.accesses.end());
    for (const void* address : node.addresses) {
      require_reachable("memory that the graph captured", address, 1);
      work.addresses.push_back(address);
    }
  }
  return work;
}

}  // namespace

bool is_capturing(cudaStream_t stream) { return stream_of(stream)->capture != nullptr; }

void void_capture(Capture& capture, cudaError_t status, std::string_view why) {
  capture.voided = true;
  refuse(status, "{}", why);
}

void void_capture(cudaStream_t stream, cudaError_t status, std::string_view why) {
  void_capture(*stream_of(stream)->capture, status, why);
}

void forbid_during_capture() {
  for (const auto& capture : lasting<Ongoing>()) {
    if (forbids_unsafe_calls(*capture)) {
      void_capture(*capture, cudaErrorStreamCaptureUnsupported, "it is forbidden during capture");
    }
  }
}

void forbid_during_any_capture(cudaError_t status, std::string_view why) {
  for (const auto& capture : lasting<Ongoing>()) capture->voided = true;
  if (!lasting<Ongoing>().empty()) refuse(status, "{}", why);
}

void record_in_capture(Stream& stream, Work work) {
  Capture& capture = intact_capture_of(stream);
  capture.behind[&stream].insert(capture.nodes.size());
  capture.nodes.push_back(std::move(work));
}

void mark_in_capture(Mark& mark) {
  Capture& capture = intact_capture_of(*mark.stream);
  mark.capture = mark.stream->capture;
  mark.position = std::ssize(capture.behind_marks);
  capture.behind_marks.push_back(capture.behind[mark.stream.get()]);
}

void wait_in_capture(const std::shared_ptr<Stream>& stream, const Mark& mark) {
  if (stream->capture && stream->capture != mark.capture) {
    void_capture(*stream->capture, cudaErrorStreamCaptureIsolation,
                 "the event is from outside the capture");
  }
  require(std::ranges::count(lasting<Ongoing>(), mark.capture) == 1,
          "the event was recorded in a capture that has ended");
  stream->capture = mark.capture;
  Capture& capture = intact_capture_of(*stream);
  const std::set<size_t>& nodes = capture.behind_marks[mark.position];
  capture.behind[stream.get()].insert(nodes.begin(), nodes.end());
}

}  // namespace impel::simulator

using namespace impel::simulator;

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return guarded(__func__, [&] {
    Stream& stream = *stream_of(handle);
    if (stream.capture) refuse(cudaErrorIllegalState, "the stream is already being captured");
    stream.capture = std::make_shared<Capture>(Capture{&stream, mode, std::this_thread::get_id()});
    stream.capture->behind[&stream] = {};
    lasting<Ongoing>().push_back(stream.capture);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return guarded(__func__, [&] { end_capture(*stream_of(stream), graph); });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return guarded(__func__, [&] { std::swap(*mode, thread_mode); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return guarded(__func__, [&] {
    Handles<ExecutableGraph>::create(executable, {Handles<Graph>::get(graph)->nodes});
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  return guarded(__func__, [&] {
    if (is_capturing(stream)) {
      void_capture(stream, cudaErrorStreamCaptureUnsupported,
                   "a graph's launch cannot be captured");
    }
    submit(stream, whole(Handles<ExecutableGraph>::get(graph)));
    ++tally().replays;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return guarded(__func__, [&] { Handles<Graph>::destroy(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  return guarded(__func__, [&] { Handles<ExecutableGraph>::destroy(graph); });
}
