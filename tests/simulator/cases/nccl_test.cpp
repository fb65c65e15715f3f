// The fake NCCL moves data, and catches each fault that is planted here. Two ranks are two
// communicators of this process.
#include <nccl.h>

#include "simulator/cases/cubins.h"
#include "simulator/cases/fixture.h"

namespace impel::test {
namespace {

using simulator::counters;
using simulator::knobs;

constexpr size_t kFloats = 16;

struct FakeRank {
  void join(const ncclUniqueId& id, int rank, int size) {
    cudaStreamCreateWithFlags(&work, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc(reinterpret_cast<void**>(&x), kFloats * sizeof(float));
    std::array<float, kFloats> values{};
    for (size_t i = 0; i < kFloats; ++i) values[i] = static_cast<float>(100 * rank + i);
    cudaMemcpyAsync(x, values.data(), sizeof values, cudaMemcpyHostToDevice, stream);
    cudaStreamSynchronize(stream);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclCommInitRankConfig(&comm, size, id, rank, &config);
  }

  ncclResult_t poll() const {
    ncclResult_t state = ncclInternalError;
    ncclCommGetAsyncError(comm, &state);
    return state;
  }

  // From the first four floats to the next four.
  void sum(size_t count = 4, ncclDataType_t type = ncclFloat32) const {
    ncclAllReduce(x, x + 4, count, type, ncclSum, comm, stream);
    poll();
  }

  void gather() const {
    ncclAllGather(x, x + 4, 4, ncclFloat32, comm, stream);
    poll();
  }

  std::vector<float> floats(size_t first, size_t count) const {
    std::vector<float> values(count);
    cudaMemcpyAsync(values.data(), x + first, 4 * count, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    return values;
  }

  ncclComm_t comm = nullptr;
  cudaStream_t work = nullptr;
  cudaStream_t stream = nullptr;
  float* x = nullptr;
};

void order_streams(cudaStream_t first, cudaStream_t second) {
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  cudaEventRecord(event, first);
  cudaStreamWaitEvent(second, event, 0);
  cudaEventDestroy(event);
}

class FakeNccl : public OnSimulator {
 public:
  using Calls = std::function<void(const FakeRank&)>;

  ~FakeNccl() override { leave(); }

  void join(int size, bool on_one_card = false) {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ranks.resize(size);
    for (int rank = 0; rank < size; ++rank) {
      knobs().card = on_one_card ? 0 : rank;
      ranks[rank].join(id, rank, size);
    }
    if (on_one_card) return;
    for (const FakeRank& rank : ranks) EXPECT_EQ(rank.poll(), ncclSuccess);
  }

  void leave() {
    for (const FakeRank& rank : std::exchange(ranks, {})) ncclCommAbort(rank.comm);
    cudaDeviceSynchronize();
  }

  /// For a violation that shows as the work runs, and so stops the device.
  void expect_fault(const std::string& words, const std::function<void()>& calls) {
    expect_violation(words, [&] {
      calls();
      cudaDeviceSynchronize();
    });
    start_again();
    knobs().quiet = true;  // What is left of the work may break the rule again.
    while (leave(), counters().violations > 0) {
      start_again();
      knobs().quiet = true;
    }
    start_again();
  }

  std::vector<FakeRank> ranks;
};

TEST_F(FakeNccl, MovesDataBetweenRanks) {
  join(2);
  for (const FakeRank& rank : ranks) {
    ncclGroupStart();
    ncclAllReduce(rank.x, rank.x, 2, ncclFloat32, ncclSum, rank.comm, rank.stream);
    ncclReduceScatter(rank.x + 2, rank.x + 4, 1, ncclFloat32, ncclSum, rank.comm, rank.stream);
    ncclAllGather(rank.x + 3, rank.x + 5, 1, ncclFloat32, rank.comm, rank.stream);
    ncclBroadcast(rank.x + 3, rank.x + 7, 1, ncclFloat32, 1, rank.comm, rank.stream);
    EXPECT_EQ(ncclGroupEnd(), ncclInProgress);
    rank.poll();
  }
  EXPECT_THAT(ranks[0].floats(0, 8), testing::ElementsAre(100, 102, 2, 3, 104, 3, 103, 103));
  EXPECT_THAT(ranks[1].floats(0, 8), testing::ElementsAre(100, 102, 102, 103, 106, 3, 103, 103));
}

TEST_F(FakeNccl, CatchesRanksThatDiffer) {
  const auto expect_difference = [&](const std::string& words, const Calls& second) {
    join(2);
    expect_fault("rank 0 makes ncclAllReduce of 4 f32, and rank 1 makes " + words, [&] {
      ranks[0].sum();
      ranks[0].sum(2);
      second(ranks[1]);
    });
  };
  expect_difference("ncclAllGather of 4", [](const FakeRank& rank) { rank.gather(); });
  expect_difference("ncclAllReduce of 3", [](const FakeRank& rank) { rank.sum(3); });
  expect_difference("ncclAllReduce of 4 i32", [](const FakeRank& rank) { rank.sum(4, ncclInt32); });
  expect_difference("ncclAllReduce of 2", [](const FakeRank& rank) {
    rank.sum(2);
    rank.sum();
  });
  expect_difference("ncclCommFinalize", [](const FakeRank& rank) { ncclCommFinalize(rank.comm); });

  join(2, true);
  for (const FakeRank& rank : ranks) expect_violation("on the same GPU", [&] { rank.poll(); });
}

TEST_F(FakeNccl, CatchesMisplacedBuffers) {
  join(2);
  const FakeRank& rank = ranks[1];
  float* const x = rank.x;
  const auto sum = [&](const void* from, void* to, size_t count) {
    ncclAllReduce(from, to, count, ncclFloat32, ncclSum, rank.comm, rank.stream);
  };
  const auto gather = [&](const void* from, void* to) {
    ncclAllGather(from, to, 4, ncclFloat32, rank.comm, rank.stream);
  };
  float* pinned = nullptr;
  cudaHostAlloc(reinterpret_cast<void**>(&pinned), 16, 0);
  expect_violation("its allocation ends after", [&] { sum(x, x, kFloats + 1); });
  expect_violation("the output needs 32 bytes", [&] { gather(x, x + 12); });
  expect_violation("the input is on the host", [&] { sum(pinned, x, 4); });
  expect_violation("the output overlaps the input", [&] { sum(x, x + 1, 4); });
  expect_violation("the output overlaps the input", [&] { gather(x, x); });
  ncclGroupStart();
  gather(x + 4, x);
  expect_violation("overlaps another call of its group", [&] { sum(x + 7, x + 8, 1); });
  ncclGroupEnd();
  rank.poll();
  expect_violation("queued work still uses", [&] { cudaFree(x); });
}

TEST_F(FakeNccl, CatchesCallsOutOfTurn) {
  join(1);
  const FakeRank& rank = ranks[0];
  const auto sum = [&] {
    ncclAllReduce(rank.x, rank.x, 1, ncclFloat32, ncclSum, rank.comm, rank.stream);
  };
  expect_violation("no group is open", ncclGroupEnd);
  ncclGroupStart();
  expect_violation("a group is still open", [&] { rank.poll(); });
  ncclGroupEnd();
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeThreadLocal);
  expect_violation("capture it together", sum);
  cudaStreamEndCapture(rank.stream, &graph);
  sum();
  expect_violation("not ready", sum);
  expect_violation("until finalized", [&] { ncclCommDestroy(rank.comm); });
}

TEST_F(FakeNccl, CatchesWorkThatNoEventOrders) {
  knobs().watches_kernels = true;
  cudaLibrary_t library = nullptr;
  load(&library, cubin_of(R"(
extern "C" __global__ void move(float* x, long long from, long long to) { x[to] = x[from]; })"));
  cudaKernel_t kernel = nullptr;
  cudaLibraryGetKernel(&kernel, library, "move");
  using Move = std::function<void(long long from, long long to)>;
  const Move by_kernel = [&](long long from, long long to) {
    std::array<void*, 3> arguments{static_cast<void*>(&ranks[0].x), &from, &to};
    cudaLaunchKernel(kernel, 1, 1, arguments.data(), 0, ranks[0].work);
  };
  const Move by_copy = [&](long long from, long long to) {
    cudaMemcpyAsync(ranks[0].x + to, ranks[0].x + from, 4, cudaMemcpyDeviceToDevice, ranks[0].work);
  };
  for (const Move& move : {by_kernel, by_copy}) {
    join(1);
    move(15, 3);
    order_streams(ranks[0].work, ranks[0].stream);
    ranks[0].sum();
    move(0, 8);
    order_streams(ranks[0].stream, ranks[0].work);
    move(7, 3);
    cudaDeviceSynchronize();
    EXPECT_THAT(ranks[0].floats(3, 6), testing::ElementsAre(15, 0, 1, 2, 15, 0));
    EXPECT_EQ(counters().violations, 0);

    expect_fault("writes a collective's input", [&] {
      move(15, 3);
      ranks[0].sum();
    });
    const auto expect_after = [&](const char* words, long long from, long long to) {
      join(1);
      expect_fault(words, [&] {
        ranks[0].sum();
        move(from, to);
      });
    };
    expect_after("writes a collective's input", 15, 0);
    expect_after("reads a collective's output", 7, 15);
    expect_after("writes a collective's output", 15, 4);
  }
}

}  // namespace
}  // namespace impel::test
