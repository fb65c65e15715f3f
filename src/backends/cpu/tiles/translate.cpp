#include "backends/cpu/tiles/translate.h"

#include <optional>

#include "ir/region.h"

namespace impel::cpu {
namespace {

using ir::Fn;
using ir::Instruction;
using Kind = Step::Kind;

bool is_native(DType dtype) { return dtype == DType::F32 || dtype == DType::I64; }

// Bools are real lanes here, though whole numbers to the rest of the compiler.
Number as_lane(Number value, DType dtype) {
  return dtype == DType::Bool ? convert(value, dtype, DType::F32) : value;
}

// Works back from the outputs, so that each value is made just before its first use.
class Translator {
 public:
  Translator(const Launch& launch, const Part& part)
      : launch_(launch),
        part_(part),
        region_(ir::region_of(launch.attrs)),
        uses_(region_.body.size()),
        made_(region_.body.size(), -1),
        bytes_(made_) {
    for (const Instruction& line : region_.body) {
      if (line.kind == Instruction::Kind::Load) continue;
      for (const int arg : line.args) ++uses_[arg];
    }
    for (const int result : region_.results) ++uses_[result];
  }

  std::vector<Step> run() && {
    for (int i = 0; i < std::ssize(region_.body) && part_.kind == Part::Kind::Folds; ++i) {
      if (region_.body[i].kind == Instruction::Kind::Reduce) add(fold(Kind::Fold, i));
    }
    std::vector<Step> stores;
    for (int output = 0; output < std::ssize(region_.results); ++output) {
      const Instruction& line = region_.body[region_.results[output]];
      if (line.kind == Instruction::Kind::Product) continue;
      if (part_.kind != Part::Kind::All && line.per_row != (part_.kind == Part::Kind::Finish)) {
        continue;
      }
      const int result = region_.results[output];
      Step store = begin(Kind::Store, line, {is_byte_cast(line) ? bytes(result) : value(result)});
      store.store = store_loop(line.dtype, steps_[store.args[0]].whole);
      store.access = output_access(output, line);
      stores.push_back(std::move(store));
    }
    // Stores come last, since an output may share its buffer with an input.
    for (Step& store : stores) {
      write_directly_if_safe(store);
      add(std::move(store));
    }
    return std::move(steps_);
  }

 private:
  int add(Step step) {
    steps_.push_back(std::move(step));
    return static_cast<int>(steps_.size()) - 1;
  }

  [[nodiscard]] Step begin(Kind kind, const Instruction& line, const std::vector<int>& args) const {
    Step step{.kind = kind,
              .whole = is_integer(line.dtype),
              .per_row = line.per_row && part_.kind == Part::Kind::All,
              .arity = static_cast<int>(args.size())};
    std::ranges::copy(args, step.args.begin());
    return step;
  }

  [[nodiscard]] Access access(const ir::Layout& layout, int buffer, bool native) const {
    const Walker walker(part_.order.empty() ? layout : layout.permuted(part_.order));
    return {walker, buffer, walker.period(), native};
  }

  [[nodiscard]] Access output_access(int output, const Instruction& line) const {
    const auto layout = ir::Layout::dense(line.per_row ? region_.row_shape() : region_.domain);
    return access(layout, launch_.outputs[output].buffer, is_native(line.dtype));
  }

  void write_directly_if_safe(const Step& store) {
    const int source = store.args[0];
    const auto reads_old_contents = [&](const Step& step) {
      return std::any_of(step.args.begin(), step.args.begin() + step.arity, [&](int arg) {
        return steps_[arg].kind == Kind::Load && steps_[arg].access.buffer == store.access.buffer;
      });
    };
    const Kind kind = steps_[source].kind;
    if ((kind == Kind::Apply || kind == Kind::Link) && store.access.native &&
        std::none_of(steps_.begin() + source + 1, steps_.end(), reads_old_contents)) {
      steps_[source].access = store.access;
    }
  }

  int value(int position) {
    if (made_[position] < 0) made_[position] = make(position);
    return made_[position];
  }

  int make(int position) {
    const Instruction& line = region_.body[position];
    if (line.kind == Instruction::Kind::Map) return map(line);
    if (line.kind == Instruction::Kind::Load) return load(line, is_integer(line.dtype));
    if (line.kind == Instruction::Kind::Reduce) return reduce(position);
    if (line.kind == Instruction::Kind::Spread) {
      Step step = begin(Kind::Spread, line, {value(line.args[0])});
      step.spread = spread_loop(step.whole);
      return add(std::move(step));
    }
    Step product = begin(Kind::Load, line, {});
    product.load = load_loop(line.dtype, false);
    product.access = output_access(region_.product.value().output, line);
    return add(std::move(product));
  }

  int load(const Instruction& line, bool whole) {
    const Operand& operand = launch_.inputs[line.args[0]];
    Step step = begin(Kind::Load, line, {});
    step.whole = whole;
    if (operand.source == Operand::Source::Constant) {
      step.kind = Kind::Constant;
      step.number = as_lane(operand.constant, line.dtype);
      return add(std::move(step));
    }
    const bool stored = operand.source == Operand::Source::Buffer;
    step.load = stored ? load_loop(line.dtype, whole) : load_positions_loop();
    step.access = access(operand.layout, operand.buffer,
                         stored && line.dtype == (whole ? DType::I64 : DType::F32));
    if (step.access.period == 1) {
      step.kind = Kind::LoadScalar;
      step.access.walker = Walker({{kChainBlock}, {0}, operand.layout.offset});
    }
    return add(std::move(step));
  }

  int apply(ApplyLoop* loop, const Instruction& line, const std::vector<int>& args) {
    Step step = begin(Kind::Apply, line, args);
    step.apply = loop;
    return add(std::move(step));
  }

  int link(const LinkCodes* codes, const Instruction& line, const std::vector<int>& args) {
    Step step = begin(Kind::Link, line, args);
    step.whole = false;
    step.codes = codes;
    return add(std::move(step));
  }

  // `whole` tells the lanes of the operands.
  int apply(Fn fn, bool whole, const Instruction& line, const std::vector<int>& args) {
    const LinkCodes* const codes = whole ? nullptr : link_codes(fn);
    return codes != nullptr ? link(codes, line, args) : apply(apply_loop(fn, whole), line, args);
  }

  // Rounding after each op makes a result the same whether or not it was fused.
  int narrowed(int step, const Instruction& line) {
    ApplyLoop* loop = narrow_loop(line.dtype);
    return loop == nullptr ? step : apply(loop, line, {step});
  }

  [[nodiscard]] bool is_byte_cast(const Instruction& line) const {
    return line.kind == Instruction::Kind::Map && line.fn == Fn::Cast && is_integer(line.dtype) &&
           size_of(line.dtype) == 1 && is_float(region_.body[line.args[0]].dtype);
  }

  // A quantised activation is stored, or becomes a float again, without passing through i64.
  int bytes(int position) {
    if (bytes_[position] < 0) {
      const Instruction& line = region_.body[position];
      bytes_[position] = link(link_codes(line.dtype == DType::U8 ? Extra::ToU8 : Extra::ToI8), line,
                              {value(line.args[0])});
    }
    return bytes_[position];
  }

  int cast(const Instruction& line) {
    const Instruction& from = region_.body[line.args[0]];
    if (is_byte_cast(from) && is_float(line.dtype)) return bytes(line.args[0]);
    // Bytes of images become floats without passing through i64.
    if (from.kind == Instruction::Kind::Load && is_integer(from.dtype) && is_float(line.dtype) &&
        launch_.inputs[from.args[0]].source == Operand::Source::Buffer) {
      return narrowed(apply(Fn::Copy, false, line, {load(from, false)}), line);
    }
    const bool whole = is_integer(from.dtype);
    const Fn fn = whole == is_integer(line.dtype) ? Fn::Copy : Fn::Cast;
    if (fn == Fn::Copy && !is_native(line.dtype)) return narrowed(value(line.args[0]), line);
    return narrowed(apply(fn, whole, line, {value(line.args[0])}), line);
  }

  std::optional<int> multiply_add(const Instruction& line) {
    if (line.dtype != DType::F32 || (line.fn != Fn::Add && line.fn != Fn::Sub)) return std::nullopt;
    for (const int side : {0, 1}) {
      const Instruction& product = region_.body[line.args[side]];
      if (product.kind != Instruction::Kind::Map || product.fn != Fn::Mul ||
          uses_[line.args[side]] != 1) {
        continue;
      }
      const Extra difference = side == 0 ? Extra::ProductMinus : Extra::MinusProduct;
      return link(link_codes(line.fn == Fn::Add ? Extra::ProductPlus : difference), line,
                  {value(product.args[0]), value(product.args[1]), value(line.args[1 - side])});
    }
    return std::nullopt;
  }

  int map(const Instruction& line) {
    if (line.fn == Fn::Cast) return cast(line);
    if (const std::optional<int> fused = multiply_add(line)) return *fused;
    std::vector<int> args;
    args.reserve(line.args.size());
    for (const int arg : line.args) args.push_back(value(arg));
    const int step = apply(line.fn, steps_[args.back()].whole, line, args);
    const bool exact = line.dtype == DType::Bool || line.fn == Fn::Copy || line.fn == Fn::Where;
    return exact ? step : narrowed(step, line);
  }

  [[nodiscard]] int reduction_number(int position) const {
    return static_cast<int>(std::ranges::count(std::span(region_.body).first(position),
                                               Instruction::Kind::Reduce, &Instruction::kind));
  }

  Step fold(Kind kind, int position) {
    const Instruction& line = region_.body[position];
    int arg = value(line.args[0]);
    // A fold needs a lane for each element, where these may have one block for all.
    const Kind source = steps_[arg].kind;
    if (source == Kind::Constant || source == Kind::LoadScalar || source == Kind::Spread) {
      arg = apply(Fn::Copy, steps_[arg].whole, region_.body[line.args[0]], {arg});
    }
    Step step = begin(kind, line, {arg});
    step.fold = fold_loop(line.fn, step.whole, kind == Kind::FoldRows || part_.total_per_row);
    step.fn = line.fn;
    step.number = as_lane(identity_of(line.fn, line.dtype), line.dtype);
    step.reduction = reduction_number(position);
    return step;
  }

  int reduce(int position) {
    Step step = part_.kind == Part::Kind::All ? fold(Kind::FoldRows, position)
                                              : begin(Kind::LoadTotals, region_.body[position], {});
    step.load = load_totals_loop(step.whole);
    step.access.walker = Walker(ir::Layout::dense(region_.row_shape()));
    step.reduction = reduction_number(position);
    return add(std::move(step));
  }

  const Launch& launch_;
  const Part& part_;
  const ir::Region& region_;
  std::vector<int> uses_;
  std::vector<int> made_;   // The step that holds each instruction's value.
  std::vector<int> bytes_;  // The same, for casts to bytes that stay in real lanes.
  std::vector<Step> steps_;
};

}  // namespace

std::vector<Step> translate(const Launch& launch, const Part& part) {
  return Translator(launch, part).run();
}

}  // namespace impel::cpu
