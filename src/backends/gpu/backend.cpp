#include "backends/gpu/backend.h"

#include "backends/gpu/emit/emit.h"

namespace impel::gpu {
namespace {

using compiler::Plan;
using ir::Op;

// Each thread of a group then adds up at most 256 numbers.
constexpr int64_t kLongestRow = 1 << 16;

// OpenCL promises room for 128 parameters, and a node has at most three inputs and an output.
constexpr size_t kMostFused = 30;

class Executable final : public runtime::Executable {
 public:
  Executable(Device& device, const Plan& plan) : device_(device), plan_(plan) {
    for (const compiler::Launch& launch : plan.launches) {
      for (KernelCode& code : emit(launch).kernels) add(std::move(code), launch);
    }
  }

  void run(runtime::Buffers buffers) override {
    const auto lock = device_.lock();
    // Put off until now, so that planning needs neither the compiler nor any memory.
    if (!tables_) start();
    arena_ = device_.arena(plan_.arena_bytes);
    for (size_t i = 0; i < calls_.size(); ++i) {
      blocks_.assign(1, tables_.get());
      for (const int buffer : calls_[i].buffers) {
        blocks_.push_back(buffer < plan_.first_temporary() ? buffers[buffer] : arena_.get());
      }
      device_.launch(kernels_[i], calls_[i].table, blocks_, calls_[i].groups);
    }
    if (!checks_.empty()) report_faults();
  }

 private:
  struct Call {
    int64_t table;
    std::vector<int> buffers;
    int64_t groups;
  };

  struct Check {
    int64_t slot;
    ir::IndexAttrs axis;
  };

  void add(KernelCode code, const compiler::Launch& launch) {
    Call call{.table = std::ssize(numbers_), .groups = code.groups};
    for (const auto [buffer, slot] : code.buffers) {
      const int temporary = buffer - plan_.first_temporary();
      if (temporary >= 0) code.table[slot] += plan_.temporaries[temporary].offset;
      call.buffers.push_back(buffer);
    }
    if (code.fault_slot) {
      checks_.push_back({call.table + *code.fault_slot, std::get<ir::IndexAttrs>(launch.attrs)});
    }
    numbers_.insert(numbers_.end(), code.table.begin(), code.table.end());
    texts_.push_back(std::move(code.text));
    calls_.push_back(std::move(call));
  }

  [[nodiscard]] int64_t table_bytes() const { return std::ssize(numbers_) * size_of(DType::I64); }

  void start() {
    kernels_ = device_.kernels(texts_);
    auto tables = device_.allocate(table_bytes());
    device_.upload(tables.get(), numbers_.data(), table_bytes());
    tables_ = std::move(tables);
    after_run_ = numbers_;
  }

  // A kernel cannot throw, so it leaves an index that is out of range in its table.
  void report_faults() {
    device_.download(tables_.get(), after_run_.data(), table_bytes());
    for (const auto& [slot, axis] : checks_) {
      if (after_run_[slot] == 0) continue;
      device_.upload(tables_.get(), numbers_.data(), table_bytes());
      runtime::fail_out_of_range(after_run_[slot], axis);
    }
  }

  Device& device_;
  const Plan& plan_;
  std::vector<Call> calls_;
  std::vector<std::string> texts_;
  std::vector<void*> kernels_;
  std::vector<Check> checks_;
  Dims numbers_{0};  // The word that halts a run, and then the kernels' tables.
  Dims after_run_;
  std::shared_ptr<std::byte> tables_;
  std::shared_ptr<std::byte> arena_;
  std::vector<void*> blocks_;
};

class Backend final : public runtime::Backend {
 public:
  explicit Backend(Device& device)
      : device_(device), target_(target_for(device.name(), device.facts().memory_bytes)) {}

  [[nodiscard]] const ir::Target& target() const override { return target_; }
  [[nodiscard]] runtime::DeviceMemory* memory() const override { return &device_; }

  [[nodiscard]] int64_t workspace_bytes(const compiler::Launch& launch) const override {
    return emit(launch).workspace_bytes;
  }

  [[nodiscard]] std::unique_ptr<runtime::Executable> load(const Plan& plan) const override {
    return std::make_unique<Executable>(device_, plan);
  }

 private:
  Device& device_;
  ir::Target target_;
};

}  // namespace

ir::Target target_for(std::string name, int64_t memory_bytes) {
  return {.name = std::move(name),
          .memory_bytes = memory_bytes,
          .wide_only = {Op::Matmul, Op::Conv, Op::ConvInputGrad, Op::ConvWeightGrad, Op::Cumsum,
                        Op::TopK, Op::ScatterAdd, Op::MaxPool, Op::Resample},
          .longest_row = kLongestRow,
          .most_fused = kMostFused};
}

std::unique_ptr<runtime::Backend> make_backend(Device& device) {
  return std::make_unique<Backend>(device);
}

}  // namespace impel::gpu
