#include "backends/cpu/backend.h"

#include <chrono>
#include <utility>

#include "backends/cpu/kernel.h"
#include "backends/cpu/products/elements.h"
#include "backends/cpu/simd/dispatch.h"
#include "base/caches.h"
#include "base/fail.h"
#include "base/machine.h"
#include "ir/op_record.h"
#include "runtime/exchanges.h"

namespace impel::cpu {
namespace {

using ir::Op;

// A row of this many floats, such as a vocabulary's logits, still sits in the second-level cache.
constexpr int64_t kLongestRow = 1 << 16;

Kernel prepare_host(const Launch& launch, int /*threads*/) {
  return {.run = [&launch, inputs = std::vector<std::span<const std::byte>>(launch.inputs.size()),
                  outputs = std::vector<std::span<std::byte>>(launch.outputs.size())](
                     Buffers buffers, std::byte*) mutable {
    const auto bytes_of = [&](const Operand& x) {
      return std::span(runtime::address_of(x, buffers), x.shape().elements() * size_of(x.dtype));
    };
    std::ranges::transform(launch.inputs, inputs.begin(), bytes_of);
    std::ranges::transform(launch.outputs, outputs.begin(), bytes_of);
    std::get<std::shared_ptr<const ir::HostCall>>(launch.attrs)->kernel(inputs, outputs);
  }};
}

Prepare* preparer_for(Op op) {
  switch (op) {
    case Op::Fused: return prepare_fused;
    case Op::Matmul:
    case Op::Conv:
    case Op::ConvInputGrad:
    case Op::ConvWeightGrad:
    case Op::IntegerConv: return prepare_product;
    case Op::CompactMatmul: return prepare_compact_matmul;
    case Op::Attention:
    case Op::AttentionGrad: return prepare_attention;
    case Op::Pad: return prepare_pad;
    case Op::Concat: return prepare_concat;
    case Op::Put: return prepare_put;
    case Op::Gather: return prepare_gather;
    case Op::ScatterAdd: return prepare_scatter_add;
    case Op::Cumsum: return prepare_cumsum;
    case Op::TopK: return prepare_top_k;
    case Op::MaxPool: return prepare_max_pool;
    case Op::Resample: return prepare_resample;
    case Op::Host: return prepare_host;
    default: fail<InternalError>("the CPU has no kernel for {}", ir::record(op).name);
  }
}

class Executable final : public runtime::Executable {
 public:
  Executable(const compiler::Plan& plan, int threads) : launches_(plan.launches) {
    for (const Launch& launch : launches_) {
      kernels_.push_back(is_between_ranks(launch) ? Kernel{}
                                                  : preparer_for(launch.op)(launch, threads));
      if (kernels_.back().packed) packed_.push_back(kernels_.back().packed.get());
    }
  }

  [[nodiscard]] std::span<runtime::PackedInput* const> packed_inputs() const override {
    return packed_;
  }

  [[nodiscard]] double share_of_flops(size_t launch) const override {
    return kernels_[launch].share_of_flops;
  }

  void run(Buffers buffers) override {
    runtime::Exchanges exchanges;
    for (size_t i = 0; i < kernels_.size(); ++i) launch(i, buffers, exchanges);
  }

  void run_timed(Buffers buffers, std::span<double> seconds) override {
    runtime::Exchanges exchanges(seconds.subspan(kernels_.size()));
    auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < kernels_.size(); ++i) {
      launch(i, buffers, exchanges);
      const auto end = std::chrono::steady_clock::now();
      seconds[i] = std::chrono::duration<double>(end - std::exchange(start, end)).count();
    }
  }

 private:
  void launch(size_t i, Buffers buffers, runtime::Exchanges& exchanges) {
    if (launches_[i].op == Op::Collective) return exchanges.start(launches_[i], buffers);
    if (launches_[i].op == Op::Wait) return exchanges.wait();
    const int workspace = launches_[i].workspace;
    kernels_[i].run(buffers, workspace < 0 ? nullptr : buffers[workspace]);
  }

  const std::vector<Launch>& launches_;
  std::vector<Kernel> kernels_;
  std::vector<runtime::PackedInput*> packed_;
};

class Backend final : public runtime::Backend {
 public:
  explicit Backend(int threads)
      : threads_(threads),
        target_{.name = fmt::format("cpu, {}, {} threads", simd_target(), threads),
                .memory_bytes = usable_memory(),
                .cache_bytes = cache_sizes().level3,
                .composites = {Op::Attention, Op::AttentionGrad, Op::CompactMatmul, Op::IntegerConv,
                               Op::Put},
                .wide_only = {Op::Matmul, Op::Conv, Op::ConvInputGrad, Op::ConvWeightGrad,
                              Op::Attention, Op::AttentionGrad, Op::Cumsum, Op::TopK,
                              Op::ScatterAdd, Op::MaxPool, Op::Resample},
                .epilogues = {Op::Matmul, Op::Conv, Op::ConvInputGrad, Op::IntegerConv},
                .longest_row = kLongestRow,
                .bf16_matmuls = can_multiply(Elements::Halves)} {}

  [[nodiscard]] const ir::Target& target() const override { return target_; }

  [[nodiscard]] int64_t workspace_bytes(const Launch& launch) const override {
    return is_between_ranks(launch) ? 0 : preparer_for(launch.op)(launch, threads_).workspace_bytes;
  }

  [[nodiscard]] std::unique_ptr<runtime::Executable> load(
      const compiler::Plan& plan) const override {
    return std::make_unique<Executable>(plan, threads_);
  }

 private:
  int threads_;
  ir::Target target_;
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(int threads) {
  return std::make_unique<Backend>(threads);
}

}  // namespace impel::cpu
