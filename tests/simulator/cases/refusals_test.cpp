// The simulator itself refuses what it should, since a fake that refused nothing would prove
// nothing.
#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include <cmath>
#include <thread>

#include "simulator/cases/cubins.h"
#include "simulator/cases/fixture.h"
#include "simulator/fakes/cudnn.h"

namespace impel::test {
namespace {

using simulator::counters;
using simulator::knobs;
using Action = std::function<void()>;

constexpr const char* kKernels = R"(
extern "C" __global__ void add(float* x, long long n) { x[threadIdx.x] += n; }
extern "C" __global__ void sum(float* x, long long waits) {
  __shared__ float parts[2];
  float part = threadIdx.x;
  for (int step = 16; step > 0; step /= 2) part += __shfl_xor_sync(~0u, part, step);
  parts[threadIdx.x / 32] = part;
  if (waits) __syncthreads();
  x[threadIdx.x] = parts[0] + parts[1];
}
extern "C" __global__ void load_four(float* x, long long from) {
  struct __align__(16) Four { float e[4]; };
  const Four four = *(const Four*)(x + from);
  x[0] = four.e[3];
}
extern "C" __global__ void diverge(float*, long long) {
  if (threadIdx.x < 32) __syncthreads();
  else __syncthreads();
}
)";

const std::string& test_cubin() {
  static const std::string cubin = cubin_of(kKernels);
  return cubin;
}

class Fakes : public OnSimulator {
 public:
  static constexpr size_t kBytes = 64 * sizeof(float);

  Fakes() {
    load(&library, test_cubin());
    cudaStreamCreateWithFlags(&work, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    cudaMalloc(reinterpret_cast<void**>(&x), kBytes);
    cudaHostAlloc(reinterpret_cast<void**>(&pinned), kBytes, 0);
  }

  cudaError_t launch(const char* name, long long number, unsigned threads = 64) {
    cudaKernel_t kernel = nullptr;
    cudaLibraryGetKernel(&kernel, library, name);
    std::array<void*, 2> arguments{static_cast<void*>(&x), &number};
    return cudaLaunchKernel(kernel, 1, threads, arguments.data(), 0, work);
  }

  void upload(float value, cudaStream_t stream) {
    std::fill_n(pinned, 64, value);
    cudaMemcpyAsync(x, pinned, kBytes, cudaMemcpyHostToDevice, stream);
  }

  std::vector<float> download(cudaStream_t stream) {
    std::vector<float> values(64);
    cudaMemcpyAsync(values.data(), x, kBytes, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    return values;
  }

  void order(cudaStream_t first, cudaStream_t second) {
    cudaEventRecord(event, first);
    cudaStreamWaitEvent(second, event, 0);
  }

  cudaLibrary_t library = nullptr;
  cudaStream_t work = nullptr;
  cudaStream_t other = nullptr;
  cudaEvent_t event = nullptr;
  float* x = nullptr;
  float* pinned = nullptr;
};

TEST_F(Fakes, MemoryIsDirtyFiniteAndChecked) {
  EXPECT_TRUE(std::isnan(download(work)[0]));
  knobs().memory_bytes = simulator::used_bytes() + 1000;
  void* block = nullptr;
  EXPECT_EQ(cudaMalloc(&block, 1001), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMalloc(&block, 1000), cudaSuccess);
  cudaFree(block);
  expect_violation("not the start", [&] { cudaFree(block); });
  expect_violation("no live allocation", [&] { cudaMemsetAsync(block, 0, 1, work); });
  expect_violation("ends after 252", [&] { cudaMemsetAsync(x + 1, 0, kBytes, work); });
  expect_violation("on the host",
                   [&] { cudaMemcpyAsync(pinned, x, 4, cudaMemcpyHostToDevice, work); });
  expect_violation("overlap",
                   [&] { cudaMemcpyAsync(x, x + 1, 8, cudaMemcpyDeviceToDevice, work); });
  launch("add", 1);
  expect_violation("queued work still uses", [&] { cudaFree(x); });
}

TEST_F(Fakes, EachMissingWaitGivesAWrongResult) {
  upload(1, other);
  launch("add", 1);
  EXPECT_TRUE(std::isnan(download(work)[0])) << "the kernel did not wait for the upload";

  order(other, work);
  launch("add", 1);
  std::fill_n(pinned, 64, 5.0F);
  EXPECT_EQ(download(work)[0], 6) << "the pinned memory was reused too early";

  launch("add", 1);
  upload(10, other);
  order(other, work);
  EXPECT_EQ(download(work)[0], 11) << "the upload did not wait for the kernel";

  launch("add", 1);
  order(work, other);
  upload(20, other);
  order(other, work);
  EXPECT_EQ(download(work)[0], 20);
}

TEST_F(Fakes, AQuerySucceedsInTheEndAndIsNoWait) {
  launch("add", 1);
  cudaEventRecord(event, work);
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_EQ(cudaEventQuery(event), cudaSuccess);
  EXPECT_EQ(counters().waits_for_work, 0);
  launch("add", 1);
  download(work);
  EXPECT_EQ(counters().waits_for_work, 1);
  float milliseconds = 0;
  expect_violation("untimed", [&] { cudaEventElapsedTime(&milliseconds, event, event); });
}

TEST_F(Fakes, KernelsHaveWarpsBarriersAndFaults) {
  launch("sum", 0);
  EXPECT_THAT(download(work), testing::Contains(testing::IsNan())) << "it lacks its barrier";
  expect_violation("1025 threads", [&] { launch("add", 1, 1025); });
  for (const auto& [kernel, words] :
       {std::pair{"load_four", "line 13 uses a misaligned"}, {"diverge", "different barriers"}}) {
    launch(kernel, 1);
    expect_violation(words, [&] { cudaStreamSynchronize(work); });
    EXPECT_NE(launch("add", 1), cudaSuccess) << "a fault stops the device";
    start_again();
  }
  launch("load_four", 4);
  launch("sum", 1);
  EXPECT_THAT(download(work), testing::Each(63 * 64 / 2));
}

TEST_F(Fakes, ACubinMustBeWholeAndForThisCard) {
  std::string damaged = test_cubin();
  damaged.back() ^= 1;
  EXPECT_EQ(load(&library, damaged), cudaErrorInvalidKernelImage);
  knobs().architecture = 80;
  expect_violation("is for sm_90", [&] { load(&library, test_cubin()); });
  EXPECT_EQ(cubin_of(kKernels, "-arch=compute_90"), "");
  EXPECT_EQ(cubin_of(kKernels, "-arch=sm_70"), "");
}

TEST_F(Fakes, TheRealNvrtcHasAVeto) {
  const char* too_large =
      "extern \"C\" __global__ void f(char* x) {\n"
      "__shared__ char a[50000]; a[x[0]] = 1; __syncthreads(); x[1] = a[x[2]]; }";
  EXPECT_NE(cubin_of(too_large), "");
  setenv("IMPEL_SIMULATOR_NVRTC", "1", 1);
  EXPECT_EQ(cubin_of(too_large), "");
  EXPECT_NE(cubin_of(kKernels), "");
  unsetenv("IMPEL_SIMULATOR_NVRTC");
}

TEST_F(Fakes, CaptureRecordsAndFreezesArgumentsButNotMemory) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(work, cudaStreamCaptureModeThreadLocal);
  order(work, other);
  upload(1, other);
  order(other, work);
  launch("add", 2);
  ASSERT_EQ(cudaStreamEndCapture(work, &graph), cudaSuccess);
  EXPECT_TRUE(std::isnan(download(work)[0]));

  cudaGraphInstantiate(&executable, graph, 0);
  std::fill_n(pinned, 64, 10.0F);
  cudaGraphLaunch(executable, work);
  EXPECT_EQ(download(work)[0], 12);
  EXPECT_EQ(counters().launches, 0);
  EXPECT_EQ(counters().replays, 1);
  expect_violation("recorded in a capture", [&] { cudaEventSynchronize(event); });
  cudaFree(x);
  expect_violation("that the graph captured", [&] { cudaGraphLaunch(executable, work); });
}

TEST_F(Fakes, EachForbiddenCallVoidsTheCapture) {
  void* block = nullptr;
  float pageable = 0;
  cudaEventRecord(event, other);
  const std::vector<std::pair<const char*, Action>> calls = {
      {"cudaMalloc", [&] { cudaMalloc(&block, 1); }},
      {"cudaHostAlloc", [&] { cudaHostAlloc(&block, 1, 0); }},
      {"cudaFree", [&] { cudaFree(x); }},
      {"cudaLibraryLoadData", [&] { load(&library, test_cubin()); }},
      {"cudaStreamSynchronize", [&] { cudaStreamSynchronize(other); }},
      {"cudaStreamQuery", [&] { cudaStreamQuery(work); }},
      {"cudaEventSynchronize", [&] { cudaEventSynchronize(event); }},
      {"cudaEventQuery", [&] { cudaEventQuery(event); }},
      {"outside the capture", [&] { cudaStreamWaitEvent(work, event, 0); }},
      {"legacy default stream", [&] { cudaMemsetAsync(x, 0, 4, nullptr); }},
      {"legacy default stream", [&] { cudaMemcpy(x, pinned, 4, cudaMemcpyHostToDevice); }},
      {"pageable", [&] { cudaMemcpyAsync(x, &pageable, 4, cudaMemcpyHostToDevice, work); }},
      {"cudaDeviceSynchronize", [] { std::thread(cudaDeviceSynchronize).join(); }},
      {"being captured", [&] { std::thread(cudaStreamSynchronize, work).join(); }}};
  for (const auto& [words, call] : calls) {
    cudaStreamBeginCapture(work, cudaStreamCaptureModeThreadLocal);
    expect_violation(words, call);
    expect_violation("voided", [&] { launch("add", 1); });
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(work, &graph), cudaErrorStreamCaptureInvalidated) << words;
    EXPECT_EQ(graph, nullptr);
  }
}

TEST_F(Fakes, CaptureKnowsItsThreadAndItsStreams) {
  cudaGraph_t graph = nullptr;
  const auto end = [&] { return cudaStreamEndCapture(work, &graph); };
  const auto allocate_elsewhere = [] {
    void* block = nullptr;
    std::thread([&] { cudaMalloc(&block, 1); }).join();
  };
  cudaStreamBeginCapture(work, cudaStreamCaptureModeThreadLocal);
  allocate_elsewhere();
  expect_violation("another thread", [&] { std::thread(end).join(); });
  EXPECT_EQ(end(), cudaSuccess);

  cudaStreamBeginCapture(work, cudaStreamCaptureModeGlobal);
  expect_violation("forbidden during capture", allocate_elsewhere);
  EXPECT_EQ(end(), cudaErrorStreamCaptureInvalidated);

  cudaStreamBeginCapture(work, cudaStreamCaptureModeThreadLocal);
  order(work, other);
  upload(1, other);
  expect_violation("has not rejoined", end);
}

// D = relu(A' B + bias), where A is stored as 3 x 2 and B as 3 x 1.
struct Product {
  cudaDataType type = CUDA_R_32F;
  cudaDataType d_type = CUDA_R_32F;
  cudaDataType scale = CUDA_R_32F;
  int32_t transposed = CUBLAS_OP_T;
  int64_t leading = 4;
  uint32_t epilogue = CUBLASLT_EPILOGUE_RELU_BIAS;
  size_t epilogue_bytes = 4;
  int32_t batches = 1;
  // In floats, from the start of the block.
  int b = 8;
  int bias = 12;
  int d = 16;
  uint32_t b_alignment = 32;
  size_t workspace_bytes = 4096;

  void run(float* block, void* workspace, cudaStream_t stream) const {
    cublasLtHandle_t handle = nullptr;
    cublasLtMatmulDesc_t operation = nullptr;
    cublasLtMatmulPreference_t preference = nullptr;
    std::array<cublasLtMatrixLayout_t, 3> layouts{};
    cublasLtCreate(&handle);
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, scale);
    cublasLtMatmulPreferenceCreate(&preference);
    cublasLtMatrixLayoutCreate(&layouts[0], type, 3, 2, leading);
    cublasLtMatrixLayoutCreate(&layouts[1], type, 3, 1, 3);
    cublasLtMatrixLayoutCreate(&layouts[2], d_type, 2, 1, 2);
    for (cublasLtMatrixLayout_t layout : layouts) {
      cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches, 4);
    }
    const auto set = [&](cublasLtMatmulDescAttributes_t name, auto value, size_t bytes) {
      cublasLtMatmulDescSetAttribute(operation, name, static_cast<void*>(&value), bytes);
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, transposed, 4);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue, epilogue_bytes);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, block + bias, 8);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{4096});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b_alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 4);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 4);
    std::array<cublasLtMatmulHeuristicResult_t, 2> found{};
    int count = 0;
    cublasLtMatmulAlgoGetHeuristic(handle, operation, layouts[0], layouts[1], layouts[2],
                                   layouts[2], preference, 2, found.data(), &count);
    if (count == 0) return;
    const float one = 1;
    const float zero = 0;
    cublasLtMatmul(handle, operation, &one, block, layouts[0], block + b, layouts[1], &zero,
                   block + d, layouts[2], block + d, layouts[2], &found[1].algo, workspace,
                   workspace_bytes, stream);
  }
};

TEST_F(Fakes, CublasLtIsColumnMajorAndStrict) {
  void* workspace = nullptr;
  cudaMalloc(&workspace, 4096);
  const std::array<float, 14> values{1, 2, 3, NAN, -4, -5, -6, NAN, 1, 10, 100, NAN, 0.5, 0.25};
  cudaMemcpyAsync(x, values.data(), sizeof values, cudaMemcpyHostToDevice, work);
  Product{}.run(x, workspace, work);
  const std::vector<float> results = download(work);
  EXPECT_EQ(results[16], 321.5);
  EXPECT_EQ(results[17], 0);

  const std::vector<std::pair<const char*, Product>> faults = {
      {"neither A's type nor f32", {.d_type = CUDA_R_16F}},
      {"sums in 16 bits", {.type = CUDA_R_16BF, .d_type = CUDA_R_16BF}},
      {"scale type", {.scale = CUDA_R_16BF}},
      {"op(A) is 3 x 2", {.transposed = CUBLAS_OP_N}},
      {"leading dimension of 2", {.leading = 2}},
      {"A needs", {.leading = 62}},
      {"epilogue 3", {.epilogue = 3}},
      {"multiples of 8", {.epilogue = CUBLASLT_EPILOGUE_GELU_AUX}},
      {"has 4 bytes, not 1", {.epilogue_bytes = 1}},
      {"batches of D overlap", {.batches = 2}},
      {"the bias needs 8 bytes", {.bias = 63}},
      {"B overlaps D", {.d = 10}},
      {"was promised 64", {.b_alignment = 64}},
      {"workspace is too small", {.workspace_bytes = 256}}};
  for (const auto& fault : faults) {
    expect_violation(fault.first, [&] { fault.second.run(x, workspace, work); });
  }
  expect_violation("the workspace at", [&] { Product{}.run(x, nullptr, work); });
}

TEST_F(Fakes, CudnnHoldsCallsToItsDocuments) {
  using runtime::AttentionCall;
  int algorithms = 0;
  const char* refusal = nullptr;
  const auto plan = [&](const auto& call, DType dtype) {
    simulator::plan_in_cudnn({call, dtype}, &algorithms, &refusal);
  };
  runtime::ConvCall conv{.batch = 1, .in = 4, .out = 4};
  const auto convolve = [&](float* y) {
    simulator::run_in_cudnn({conv}, 0, std::array<void*, 3>{x, x + 4, y}, nullptr, work);
  };
  expect_violation("not aligned to 16", [&] { convolve(x + 33); });
  expect_violation("y overlaps w", [&] { convolve(x + 16); });
  conv.axes[0].y = 2;
  expect_violation("cannot have 2 places", [&] { plan(conv, DType::F32); });

  AttentionCall attention{true, 1, 1, 1, 1, 1, 8, 8, {8, 8, 8}, {8, 8, 8}, {8, 8, 8}};
  plan(attention, DType::BF16);
  EXPECT_STREQ(refusal, "there is one query and one key");
  expect_violation("16-bit", [&] { plan(attention, DType::F32); });
  attention.depth = 12;
  expect_violation("multiples of 8", [&] { plan(attention, DType::BF16); });
}

}  // namespace
}  // namespace impel::test
