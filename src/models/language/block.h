// One layer of a transformer.
#pragma once
#include "models/language/divided.h"
#include "models/language/positions.h"

namespace impel::language {

/// Keys and values, each [batch, length, key heads, depth].
struct Memory {
  Tensor keys;
  Tensor values;
};

/// What all the blocks of a stack share in one call.
struct Context {
  AttentionOptions self;
  std::optional<Rotation> rotation;
  Tensor source_lengths;
  /// If set, it is given each block's new keys and values, and returns those to attend to.
  std::function<Memory(size_t block, const Memory&)> recall;
};

class Attention final : public nn::Module {
 public:
  Attention(const AttentionNames& names, const StackDesign& stack, const Design& design);
  void visit(nn::Visitor& visitor) override;

  void divide(const runtime::TeamPtr& ranks);

  /// From `x` [batch, length, width]: the queries, and the rest if `with_memory`.
  [[nodiscard]] std::pair<Tensor, Memory> project(const Tensor& x, bool with_memory) const;
  /// Of an `x` that has been handed out.
  [[nodiscard]] Memory memorize(const Tensor& x) const;
  [[nodiscard]] Tensor attend(const Tensor& queries, const Memory& memory,
                              AttentionOptions options) const;

  Part norm;

 private:
  [[nodiscard]] Tensor by_head(const Tensor& x) const;

  int64_t depth_;
  Dropouts dropouts_;
  Part query_;
  Part key_;
  Part value_;
  Part joint_;
  Part output_;
};

class Block final : public nn::Module {
 public:
  Block(size_t index, const StackDesign& stack, const Design& design);
  void visit(nn::Visitor& visitor) override;

  void divide(const runtime::TeamPtr& ranks);
  /// One of its linear layers, which shows how all are divided.
  [[nodiscard]] const Part& output() const { return down_; }

  /// What it will attend to of an encoder's results, which have been handed out.
  [[nodiscard]] Memory memorize(const Tensor& encoded) const { return cross_->memorize(encoded); }
  [[nodiscard]] Tensor forward(Tensor x, const Context& context, const Memory& source) const;

 private:
  [[nodiscard]] Tensor attend_to_itself(const Tensor& x, const Context& context) const;
  [[nodiscard]] Tensor feed_forward(const Tensor& x) const;

  size_t index_;
  bool norm_first_;
  double score_scale_;
  Activation activation_;
  Dropouts dropouts_;
  Attention self_;
  std::optional<Attention> cross_;
  Part feed_norm_;
  Part gate_;
  Part up_;
  Part down_;
};

}  // namespace impel::language
