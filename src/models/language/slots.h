// A decoder with room for several texts, each of which may start and end at any step.
#pragma once
#include "impel/compile.h"
#include "models/language/kept.h"

namespace impel::language {

class Slots {
 public:
  /// No text, with its prompt, may be longer than `limit`. The slots' room starts at `capacity`
  /// and doubles as it is needed, each time at the cost of a copy and of new programs.
  Slots(const Model& model, int64_t count, int64_t limit, const CompileOptions& options,
        int64_t capacity = 128);
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;

  /// Has `slot` read a prompt, and gives the id that its first step takes.
  [[nodiscard]] int32_t start(int64_t slot, std::span<const int32_t> prompt);
  void end(int64_t slot) { lengths_[slot] = kIdle; }

  /// Adds a token to each of the first slots that is not idle, and gives the scores of its next, as
  /// f32 [ids, vocabulary]. Each number of `ids` costs a program.
  [[nodiscard]] Tensor step(const std::vector<int32_t>& ids);

  [[nodiscard]] ProgramInfo plan_step(int64_t rows) const;

 private:
  static constexpr int32_t kIdle = -1;

  [[nodiscard]] bool has_encoder() const { return !source_.empty(); }
  void trace_start(const Tensor& ids, const Tensor& length, const Tensor& slot);
  [[nodiscard]] Tensor trace_step(const Tensor& ids, const Tensor& lengths, const Tensor& sources);
  void make_room(std::vector<Kept>& all, int64_t length);
  void compile_both();

  const Model& model_;
  int64_t limit_;
  CompileOptions options_;
  std::vector<Kept> own_;
  std::vector<Kept> source_;
  std::vector<int32_t> lengths_;
  std::vector<int32_t> source_lengths_;
  std::optional<Compiled<void>> start_;
  std::optional<Compiled<Tensor>> step_;
};

}  // namespace impel::language
