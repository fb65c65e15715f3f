// Running a decoder a token at a time, with the keys and values of the tokens before kept.
#pragma once
#include "impel/compile.h"
#include "models/language/kept.h"

namespace impel::language {

struct DecoderShape {
  int64_t prompts = 0;
  int64_t beams = 1;          ///< Rows for each prompt, which lie side by side.
  int64_t prompt_length = 0;  ///< With padding.
  int64_t capacity = 0;       ///< At first. It doubles when it is reached.
  int64_t limit = 0;          ///< Of that. A row that is this long has its last token replaced.
};

class Decoder {
 public:
  Decoder(const Model& model, const DecoderShape& shape, const CompileOptions& options);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  // These give f32 [rows, vocabulary]: the scores of each row's next token.

  /// Reads the prompts: i32 [prompts, prompt length], and their i32 lengths.
  [[nodiscard]] Tensor start(const Tensor& ids, const Tensor& lengths);
  /// Adds a token to each row, which with beams first becomes a copy of its parent.
  [[nodiscard]] Tensor step(const std::vector<int32_t>& ids, const std::vector<int32_t>& parents);

  [[nodiscard]] ProgramInfo plan_start() const;
  [[nodiscard]] ProgramInfo plan_step() const;

 private:
  [[nodiscard]] int64_t rows() const { return shape_.prompts * shape_.beams; }
  [[nodiscard]] Tensor for_each_beam(const Tensor& x) const;
  [[nodiscard]] Tensor trace_prompts(const Tensor& ids, const Tensor& lengths);
  [[nodiscard]] Tensor trace_sources(const Tensor& ids, const Tensor& lengths);
  [[nodiscard]] Tensor trace_step(const Tensor& ids, const Tensor& parents);
  void compile_step();
  void grow();

  const Model& model_;
  DecoderShape shape_;
  CompileOptions options_;
  std::vector<Kept> own_;
  std::vector<Kept> source_;
  Variable source_lengths_;
  Variable lengths_;
  int64_t longest_ = 0;
  Compiled<Tensor> start_;
  std::optional<Compiled<Tensor>> step_;
};

}  // namespace impel::language
