#include "backends/reference/backend.h"

#include <numeric>

#include "backends/reference/kernels.h"
#include "base/fail.h"
#include "base/machine.h"
#include "ir/op_record.h"

namespace impel::reference {
namespace {

using compiler::Launch;
using compiler::Operand;
using compiler::Plan;
using ir::Op;

Kernel* kernel_for(Op op) {
  switch (op) {
    case Op::Map: return map;
    case Op::Reduce: return reduce;
    case Op::Cumsum: return cumsum;
    case Op::TopK: return top_k;
    case Op::Pad: return pad;
    case Op::Concat: return concat;
    case Op::Gather: return gather;
    case Op::ScatterAdd: return scatter_add;
    case Op::Matmul: return matmul;
    case Op::Conv: return conv;
    case Op::ConvInputGrad: return conv_input_grad;
    case Op::ConvWeightGrad: return conv_weight_grad;
    case Op::MaxPool: return max_pool;
    case Op::Resample: return resample;
    case Op::Host: return host;
    case Op::Softmax: return softmax;
    case Op::LogSoftmax: return log_softmax;
    case Op::Normalize: return normalize;
    case Op::CrossEntropy: return cross_entropy;
    case Op::Attention: return attention;
    case Op::Collective:
    case Op::Wait: fail("the reference device cannot work with other ranks; use cpu");
    default: fail<InternalError>("the reference has no kernel for {}", ir::record(op).name);
  }
}

// The state of one run.
class Interpreter {
 public:
  Interpreter(const Plan& plan, runtime::Buffers buffers)
      : plan_(plan), buffers_(buffers), computed_(buffers.size()) {}

  void run(const Launch& launch) {
    Arrays in;
    Arrays out;
    for (const Operand& input : launch.inputs) in.push_back(read(input));
    for (const Operand& output : launch.outputs) out.emplace_back(output.dtype, output.shape());
    kernel_for(launch.op)(in, launch.attrs, out);
    for (size_t i = 0; i < out.size(); ++i) write(launch.outputs[i].buffer, std::move(out[i]));
  }

 private:
  [[nodiscard]] Number element(const Operand& operand, int64_t offset) const {
    if (operand.source == Operand::Source::Constant) return operand.constant;
    if (operand.source == Operand::Source::Positions) return Number::from_whole(offset);
    if (operand.buffer >= std::ssize(plan_.inputs)) return computed_[operand.buffer].at(offset);
    return read_element(operand.dtype, buffers_[operand.buffer], offset);
  }

  [[nodiscard]] Array read(const Operand& operand) const {
    const ir::Layout& layout = operand.layout;
    Array array(operand.dtype, layout.shape);
    auto next = array.elements.begin();
    for_each_index(layout.shape, [&](const Dims& index) {
      *next++ = element(operand, std::inner_product(index.begin(), index.end(),
                                                    layout.strides.begin(), layout.offset));
    });
    return array;
  }

  void write(int buffer, Array array) {
    if (array.dtype != DType::F32) {
      for (Number& x : array.elements) x = convert(x, array.dtype, array.dtype);
    }
    if (buffer < plan_.first_temporary()) {
      for (int64_t i = 0; i < array.shape.elements(); ++i) {
        write_element(array.dtype, buffers_[buffer], i, array.elements[i]);
      }
    }
    computed_[buffer] = std::move(array.elements);
  }

  const Plan& plan_;
  runtime::Buffers buffers_;
  std::vector<std::vector<Number>> computed_;
};

class Executable final : public runtime::Executable {
 public:
  explicit Executable(const Plan& plan) : plan_(plan) {}

  void run(runtime::Buffers buffers) override {
    Interpreter interpreter(plan_, buffers);
    for (const Launch& launch : plan_.launches) interpreter.run(launch);
  }

 private:
  const Plan& plan_;
};

class Backend final : public runtime::Backend {
 public:
  [[nodiscard]] const ir::Target& target() const override { return target_; }
  [[nodiscard]] int64_t workspace_bytes(const Launch& /*launch*/) const override { return 0; }
  [[nodiscard]] std::unique_ptr<runtime::Executable> load(const Plan& plan) const override {
    return std::make_unique<Executable>(plan);
  }

 private:
  ir::Target target_{
      .name = "reference",
      .memory_bytes = usable_memory(),
      .literal = true,
      .composites = {Op::Softmax, Op::LogSoftmax, Op::Normalize, Op::CrossEntropy, Op::Attention}};
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend() { return std::make_unique<Backend>(); }

}  // namespace impel::reference
