// A program of its own, because it watches every allocation in the process.
#include <gtest/gtest.h>

#include <atomic>

#include "impel/compile.h"
#include "impel/functional.h"
#include "impel/nn/optimizers.h"
#include "impel/random.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
#ifdef __SANITIZE_ADDRESS__
extern "C" void __sanitizer_malloc_hook(const volatile void* /*block*/, size_t /*size*/) {
  ++allocations;
}
#else
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(size_t count, size_t size) noexcept {
  return ++allocations, __libc_calloc(count, size);
}
void* realloc(void* block, size_t size) noexcept {
  return ++allocations, __libc_realloc(block, size);
}
void* memalign(size_t alignment, size_t size) noexcept {
  return ++allocations, __libc_memalign(alignment, size);
}
void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }
int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = memalign(alignment, size);
  return *block == nullptr ? ENOMEM : 0;
}
}
#endif
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)

namespace impel {
namespace {

// It has a launch of every kind.
struct Model {
  Variable kernel{normal({16, 3, 3, 3})};
  Variable table{normal({10, 16})};
  Variable mean{zeros({16})};
  Variable variance{ones({16})};
  nn::AdamW optimizer{{{"kernel", kernel}, {"table", table}}};

  Tensor step(const Tensor& images, const Tensor& labels) {
    return optimizer.minimize([&] {
      Tensor x = batch_norm(conv(images, kernel), mean, variance, {}, {}, {.training = true});
      x = avg_pool(max_pool(relu(x), 2), 2);
      x = pad(concatenate({x, cumsum(x, 3)}, 2), {0, 0, 0, 1}, {0, 0, 0, 0});
      x = permute(x, {0, 2, 3, 1});
      x = attention(x, x, x, {.dropout = 0.1});
      x = top_k(flatten(dropout(layer_norm(x), 0.1), 1), 16).values + take(table, labels);
      return cross_entropy(linear(x, table), labels);
    });
  }
};

template <class Call>
int64_t allocations_in_replay(const Call& call) {
  call();
  const int64_t before = allocations;
  call();
  return allocations - before;
}

class Replay : public testing::TestWithParam<int> {
 protected:
  void SetUp() override { eval({images, labels}); }

  UseDevice device{Device::cpu(GetParam())};
  Model model;
  Tensor images = normal({16, 3, 30, 30});
  Tensor labels = random_integers({16}, 0, 10);
};

TEST_P(Replay, AStepWithNoResultsAllocatesNothing) {
  const auto step = compile([&](const Tensor& x, const Tensor& y) { model.step(x, y); });
  EXPECT_EQ(allocations_in_replay([&] { step(images, labels); }), 0);
  EXPECT_EQ(model.optimizer.steps().item<int64_t>(), 2);
}

TEST_P(Replay, AStepAllocatesNoMoreThanItsResultTakes) {
  const auto step = compile([&](const Tensor& x, const Tensor& y) { return model.step(x, y); });
  const auto result_alone = compile([] { return zeros({}); });
  const int64_t for_the_result = allocations_in_replay([&] { return result_alone(); });
  EXPECT_GT(for_the_result, 0);
  EXPECT_EQ(allocations_in_replay([&] { return step(images, labels); }), for_the_result);
}

INSTANTIATE_TEST_SUITE_P(Threads, Replay, testing::Values(1, 2, 3, 8));

}  // namespace
}  // namespace impel
