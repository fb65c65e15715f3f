// The modules that a design describes.
#pragma once
#include "distributed/layout.h"
#include "models/language/block.h"

namespace impel::language {

/// One call of a stack.
struct Pass {
  Tensor ids;
  Tensor lengths = {};
  Tensor types = {};
  /// For each block, what it attends to of the encoder's results.
  std::vector<Memory> source = {};
  Tensor source_lengths = {};
  /// As in `Context`.
  std::function<Memory(size_t block, const Memory&)> recall = {};
  /// When `recall` gives earlier tokens too: how many there are, [batch], and the room for them.
  Tensor earlier = {};
  int64_t capacity = 0;
};

/// An encoder or a decoder: from ids to hidden states.
class Stack final : public nn::Module, public distributed::Divisible {
 public:
  Stack(const StackDesign& stack, const Design& design);
  void visit(nn::Visitor& visitor) override;

  void divide(const runtime::TeamPtr& ranks) override;
  /// Those among which its heads are divided.
  [[nodiscard]] ir::Ranks ranks() const;

  [[nodiscard]] Tensor forward(const Pass& pass) const;
  [[nodiscard]] std::vector<Memory> memorize(const Tensor& encoded) const;

  [[nodiscard]] Variable& token_weights() const { return tokens_.as<nn::Embedding>().weight; }
  /// Those of the norm that ends it, if one does.
  [[nodiscard]] Variable last_gains() const {
    return last_norm_ ? last_norm_.as<nn::Layer>().parameters().front().variable : Variable();
  }

 private:
  [[nodiscard]] Tensor positions_of(const Pass& pass) const;
  [[nodiscard]] Tensor embed(const Pass& pass, const Tensor& positions) const;

  StackDesign design_;
  int32_t pad_id_;
  Part tokens_;
  Part positions_;
  Part types_;
  Part first_norm_;
  Part relative_bias_;
  std::vector<Block> blocks_;
  Part last_norm_;
};

class HeadLayers final : public nn::Module {
 public:
  HeadLayers(const Design& design, const Variable& token_weights);
  void visit(nn::Visitor& visitor) override;

  [[nodiscard]] Tensor forward(Tensor x) const;

 private:
  HeadDesign design_;
  Part dense_;
  Part norm_;
  Part output_;
};

class Network final : public nn::Module {
 public:
  explicit Network(const Design& design);
  void visit(nn::Visitor& visitor) override;

  [[nodiscard]] Tensor forward(const TextInputs& inputs) const;

  std::optional<Stack> encoder;
  std::optional<Stack> decoder;
  std::optional<HeadLayers> head;

 private:
  HeadKind kind_;
  std::string prefix_;
  std::string shared_;
};

}  // namespace impel::language
