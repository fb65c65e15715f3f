// The card's facts, and its errors.
#include "simulator/fakes/card.h"

#include <cuda_runtime_api.h>

#include <cstdio>

namespace impel::simulator {
namespace {

struct Card {
  std::recursive_mutex mutex;
  Counters counters;
  Knobs knobs;
  cudaError_t fault = cudaSuccess;
};

thread_local cudaError_t answered = cudaSuccess;
thread_local cudaError_t last_error = cudaSuccess;

void require_first(int device) {
  if (device != 0) refuse(cudaErrorInvalidDevice, "there is no device {}", device);
}

}  // namespace

cudaError_t guarded(const char* call, FunctionRef<void()> body) {
  Card& card = lasting<Card>();
  const std::lock_guard lock(card.mutex);
  answered = card.fault;
  try {
    if (answered == cudaSuccess) body();
  } catch (const Violation& violation) {
    answered = violation.status;
    ++card.counters.violations;
    card.counters.last_violation = fmt::format("{}: {}", call, violation.message);
    // The caller may take the status for a refusal and fall back, which must not hide it.
    if (!card.knobs.quiet) fmt::print(stderr, "CUDA violation: {}\n", card.counters.last_violation);
  }
  if (answered != cudaSuccess && answered != cudaErrorNotReady) last_error = answered;
  return answered;
}

void answer(cudaError_t status) { answered = status; }

void stop_device(const Violation& fault) {
  lasting<Card>().fault = fault.status;
  throw Violation(fault);
}

Counters& tally() { return lasting<Card>().counters; }

Counters counters() {
  const std::lock_guard lock(lasting<Card>().mutex);
  return tally();
}

Knobs& knobs() { return lasting<Card>().knobs; }

void inject_fault() {
  guarded(__func__, [] { lasting<Card>().fault = cudaErrorIllegalAddress; });
}

void reset() {
  Card& card = lasting<Card>();
  const std::lock_guard lock(card.mutex);
  card.counters = {};
  card.knobs = {};
  card.fault = cudaSuccess;
}

}  // namespace impel::simulator

using namespace impel::simulator;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  if (error == cudaErrorIllegalAddress) return "an illegal memory access was encountered";
  if (error == cudaErrorInvalidKernelImage) return "device kernel image is invalid";
  thread_local std::array<char, 512> text;
  *fmt::format_to_n(text.data(), text.size() - 1, "{}", counters().last_violation).out = '\0';
  return text.data();
}

cudaError_t cudaDriverGetVersion(int* version) {
  return guarded(__func__, [&] { *version = knobs().driver_version; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return guarded(__func__, [&] {
    if (knobs().driver_version < 13000) return answer(cudaErrorInsufficientDriver);
    if (!knobs().has_card) return answer(cudaErrorNoDevice);
    *count = 1;
  });
}

cudaError_t cudaSetDevice(int device) {
  return guarded(__func__, [&] { require_first(device); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return guarded(__func__, [&] {
    require_first(device);
    *properties = {};
    fmt::format_to(properties->name, "Simulated CUDA card (sm_{})", knobs().architecture);
    fmt::format_to(properties->uuid.bytes, "{}", knobs().card);
    properties->totalGlobalMem = knobs().memory_bytes;
    properties->major = knobs().architecture / 10;
    properties->minor = knobs().architecture % 10;
    properties->multiProcessorCount = 132;
    properties->maxThreadsPerBlock = 1024;
  });
}
