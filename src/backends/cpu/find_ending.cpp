#include "backends/cpu/find_ending.h"

#include <cmath>
#include <utility>

#include "backends/cpu/walker.h"
#include "ir/region.h"

namespace impel::cpu {
namespace {

using ir::Fn;
using Line = ir::Instruction;

/// A place in an epilogue, which moves back towards the product. Each `take` moves past one op if
/// that is what comes next, and else stays.
class Cursor {
 public:
  explicit Cursor(const Launch& launch)
      : launch_(&launch), region_(&ir::region_of(launch.attrs)), position_(region_->results[0]) {}

  bool operator==(const Cursor&) const = default;

  [[nodiscard]] const Line& line() const { return region_->body[position_]; }
  [[nodiscard]] bool is_product() const { return line().kind == Line::Kind::Product; }
  [[nodiscard]] bool is(Fn fn, DType dtype = DType::F32) const {
    return line().kind == Line::Kind::Map && line().fn == fn && line().dtype == dtype;
  }

  [[nodiscard]] Cursor arg(int side) const {
    Cursor there = *this;
    there.position_ = line().args[side];
    return there;
  }

  /// The operand that is loaded here, if it is an array with an element for each of the result's.
  [[nodiscard]] const Operand* whole_array() const {
    const Operand* const found = operand(Operand::Source::Buffer);
    if (found == nullptr) return nullptr;
    const Walker walker(found->layout);
    return walker.is_one_run() && walker.stride() == 1 ? found : nullptr;
  }

  /// Likewise, for each of the result's columns.
  [[nodiscard]] const Operand* column_array() const {
    const Operand* const found = operand(Operand::Source::Buffer);
    if (found == nullptr) return nullptr;
    const Walker walker(found->layout);
    const int64_t width = region_->product.value().type.shape[-1];
    const bool repeats = walker.period() == width || walker.is_one_run();
    return walker.stride() == 1 && walker.run_length() == width && repeats ? found : nullptr;
  }

  bool take(Fn fn, DType dtype = DType::F32) {
    if (!is(fn, dtype)) return false;
    *this = arg(0);
    return true;
  }

  bool take_constant(Fn fn, int side, float& value) {
    const Operand* const found = is(fn) ? arg(side).operand(Operand::Source::Constant) : nullptr;
    if (found == nullptr || std::isnan(found->constant.real())) return false;
    value = static_cast<float>(found->constant.real());
    *this = arg(1 - side);
    return true;
  }

  /// The op's operand on either side, if it is an array of that `kind`.
  const Operand* take_array(Fn fn, const Operand* (Cursor::*kind)() const) {
    for (int side = 0; side < 2 && is(fn); ++side) {
      if (const Operand* const found = (arg(side).*kind)()) {
        *this = arg(1 - side);
        return found;
      }
    }
    return nullptr;
  }

 private:
  [[nodiscard]] const Operand* operand(Operand::Source source) const {
    if (line().kind != Line::Kind::Load) return nullptr;
    const Operand& loaded = launch_->inputs[line().args[0]];
    return loaded.source == source ? &loaded : nullptr;
  }

  const Launch* launch_;
  const ir::Region* region_;
  int position_;
};

Activation take_activation(Cursor& at) {
  if (at.take(Fn::Gelu)) return Activation::Gelu;
  if (at.take(Fn::GeluTanh)) return Activation::GeluTanh;
  for (int side = 0; side < 2 && at.is(Fn::Mul); ++side) {
    Cursor gate = at.arg(side);
    if (gate.take(Fn::Sigmoid) && gate == at.arg(1 - side)) {
      at = gate;
      return Activation::Silu;
    }
  }
  return Activation::None;
}

Bounds take_bounds(Cursor& at) {
  Bounds bounds;
  at.take_constant(Fn::Min, 0, bounds.most);
  if (!at.take_constant(Fn::Max, 0, bounds.least) && at.take(Fn::Relu)) bounds.least = 0;
  return bounds;
}

std::optional<Requantization::Rounding> take_rounding(Cursor& at) {
  if (!at.take(Fn::Cast, DType::U8)) return std::nullopt;
  const Bounds range = take_bounds(at);
  ByteScale to;
  at.take_constant(Fn::Add, 1, to.zero);
  if (range.least != 0 || range.most != 255 ||
      to.zero != std::clamp(std::round(to.zero), 0.0F, 255.0F) || !at.take(Fn::Round) ||
      !at.take_constant(Fn::Div, 1, to.scale) || !std::isnormal(to.scale) || to.scale < 0) {
    return std::nullopt;
  }
  // Rounding keeps the order, so bounds on the real number are bounds on the byte.
  const auto steps_of = [&](float bound) {
    return std::clamp(std::rint(bound / to.scale), -to.zero, 255 - to.zero);
  };
  const Bounds real = take_bounds(at);
  return Requantization::Rounding{to, {steps_of(real.least), steps_of(real.most)}};
}

std::optional<ByteScale> take_widening(Cursor& at) {
  ByteScale from;
  if (!at.take_constant(Fn::Mul, 1, from.scale)) return std::nullopt;
  at.take_constant(Fn::Sub, 1, from.zero);
  if (!at.take(Fn::Cast) || at.line().dtype != DType::U8) return std::nullopt;
  return from;
}

// A residual connection: the sum of what the product's bytes and another array's stand for.
bool take_byte_sum(Cursor& at, FoundRequantization& found) {
  Cursor own = at.arg(0);
  Cursor other = at.arg(1);
  const std::optional<ByteScale> own_scale = take_widening(own);
  const std::optional<ByteScale> other_scale = take_widening(other);
  if (!own_scale || !other_scale) return false;
  const bool is_swapped = own.whole_array() != nullptr;
  if (is_swapped) std::swap(own, other);
  const ByteScale widened = is_swapped ? *other_scale : *own_scale;
  const auto rounding = take_rounding(own);
  if (!rounding || rounding->to.scale != widened.scale || rounding->to.zero != widened.zero) {
    return false;
  }
  found.addend = other.whole_array();
  found.how.addend_scale = is_swapped ? *own_scale : *other_scale;
  found.how.sum_rounding = std::exchange(found.how.rounding, *rounding);
  at = own;
  return found.addend != nullptr;
}

template <class T>
T* data_or_null(const Operand* operand, Buffers buffers) {
  return operand == nullptr ? nullptr : data_of<T>(*operand, buffers);
}

}  // namespace

std::optional<FoundEnding> find_ending(const Launch& launch) {
  const ir::Region& region = ir::region_of(launch.attrs);
  const ir::Region::Product& product = region.product.value();
  if (product.op == ir::Op::IntegerConv || region.results.size() != 1) return std::nullopt;
  Cursor at(launch);
  FoundEnding found;
  found.ending.activation = take_activation(at);
  found.ending.bounds = take_bounds(at);
  found.addend = at.take_array(Fn::Add, &Cursor::whole_array);
  found.bias = at.take_array(Fn::Add, &Cursor::column_array);
  return at.is_product() ? std::optional(found) : std::nullopt;
}

std::optional<FoundRequantization> find_requantization(const Launch& launch) {
  const ir::Region& region = ir::region_of(launch.attrs);
  // A product is the last result only if nothing reads it, so it need not be written.
  if (region.product.value().op != ir::Op::IntegerConv || region.results.size() != 2 ||
      region.body[region.results[1]].kind != Line::Kind::Product) {
    return std::nullopt;
  }
  Cursor at(launch);
  const auto rounding = take_rounding(at);
  if (!rounding) return std::nullopt;
  FoundRequantization found{.how = {.rounding = *rounding}, .result = launch.outputs.data()};
  found.bias = at.take_array(Fn::Add, &Cursor::column_array);
  if (found.bias == nullptr && at.is(Fn::Add) && take_byte_sum(at, found)) {
    found.bias = at.take_array(Fn::Add, &Cursor::column_array);
  }
  found.scales = at.take_array(Fn::Mul, &Cursor::column_array);
  if (at.is(Fn::Sub)) {
    found.offsets = at.arg(1).column_array();
    if (found.offsets != nullptr) at = at.arg(0);
  }
  if (found.bias == nullptr || found.scales == nullptr || !at.is_product()) return std::nullopt;
  return found;
}

Ending FoundEnding::with(Buffers buffers) const {
  Ending whole = ending;
  whole.bias = data_or_null<float>(bias, buffers);
  whole.addend = data_or_null<float>(addend, buffers);
  return whole;
}

Requantization FoundRequantization::with(Buffers buffers) const {
  Requantization whole = how;
  whole.offsets = data_or_null<float>(offsets, buffers);
  whole.scales = data_of<float>(*scales, buffers);
  whole.bias = data_of<float>(*bias, buffers);
  whole.addend = data_or_null<uint8_t>(addend, buffers);
  whole.result = data_of<uint8_t>(*result, buffers);
  return whole;
}

}  // namespace impel::cpu
