#include "backends/cuda/cards.h"

#include <cstdlib>

#include "backends/cuda/status.h"

namespace impel::cuda {
namespace {

constexpr int kOldestArchitecture = 75;

// 0 if there is none.
int driver_version() {
  int version = 0;
  IMPEL_CALL(cudaDriverGetVersion, &version);
  return version;
}

[[noreturn]] void explain_no_card() {
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    fail<RunError>("the NVIDIA driver finds no card with CUDA_VISIBLE_DEVICES=\"{}\"; unset that",
                   visible);
  }
  fail<RunError>(
      "the NVIDIA driver finds no card; check that nvidia-smi lists one, and start a container "
      "with --gpus all");
}

[[noreturn]] void explain_driver() {
  const int version = driver_version();
  if (version == 0) {
    fail<RunError>(
        "there is no NVIDIA driver (libcuda.so.1); install version 580 or later, and start a "
        "container with --gpus all");
  }
  fail<RunError>(
      "the NVIDIA driver runs CUDA {}.{}, and 13 is needed; install version 580 or later",
      version / 1000, version % 1000 / 10);
}

int count_all() {
  int count = 0;
  const cudaError_t status = IMPEL_IMPORT(cudaGetDeviceCount)(&count);
  switch (status) {
    case cudaErrorInsufficientDriver: explain_driver();
    case cudaErrorNoDevice: explain_no_card();
    case cudaErrorStubLibrary:
      fail<RunError>(
          "libcuda.so.1 is the toolkit's stub, not an NVIDIA driver; take its folder out of "
          "LD_LIBRARY_PATH");
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
      fail<RunError>(
          "libcuda.so.1 does not match the NVIDIA driver in the kernel; restart the machine after "
          "an upgrade, and take any cuda/compat folder out of LD_LIBRARY_PATH");
    default: check(status, "cudaGetDeviceCount");
  }
  if (count == 0) explain_no_card();
  return count;
}

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  IMPEL_CALL(cudaGetDeviceProperties, &properties, index);
  return properties;
}

int architecture_of(const cudaDeviceProp& card) { return card.major * 10 + card.minor; }

[[noreturn]] void explain_too_old(const cudaDeviceProp& card) {
  fail<RunError>("{} is sm_{}, and CUDA 13 needs sm_{} or later; use --device opencl for it",
                 card.name, architecture_of(card), kOldestArchitecture);
}

const std::string& software() {
  static const std::string line =
      fmt::format("driver for CUDA {}, {}", driver_version(), describe_libraries());
  return line;
}

}  // namespace

int count_cards() {
  const int count = count_all();
  for (int index = 0; architecture_of(properties_of(index)) < kOldestArchitecture; ++index) {
    if (index == count - 1) explain_too_old(properties_of(0));
  }
  // A missing library is better found now than at the first convolution.
  software();
  return count;
}

runtime::DeviceFacts facts_of_card(int index, int threads) {
  const cudaDeviceProp card = properties_of(index);
  if (architecture_of(card) < kOldestArchitecture) explain_too_old(card);
  if (card.maxThreadsPerBlock < threads) {
    fail<RunError>("{} runs groups of {} threads, and {} are needed", card.name,
                   card.maxThreadsPerBlock, threads);
  }
  const auto memory = static_cast<int64_t>(card.totalGlobalMem);
  runtime::DeviceFacts facts{.memory_bytes = memory,
                             .largest_block = memory,
                             .compute_units = card.multiProcessorCount,
                             .architecture = architecture_of(card)};
  std::string_view(card.name).copy(facts.name.data(), facts.name.size() - 1);
  software().copy(facts.software.data(), facts.software.size() - 1);
  return facts;
}

std::string uuid_of_card(int index) {
  const cudaUUID_t uuid = properties_of(index).uuid;
  return {uuid.bytes, sizeof uuid.bytes};
}

}  // namespace impel::cuda
