// The flags of `impel plan`.
#pragma once
#include "arguments.h"
#include "impel/commands.h"

namespace impel::cli {

class PlanFlags {
 public:
  /// Declares the model and all else, but for the common options.
  explicit PlanFlags(Arguments& arguments);
  PlanFlags(const PlanFlags&) = delete;
  PlanFlags& operator=(const PlanFlags&) = delete;

  /// Call it after parsing.
  void settle();
  /// Makes the plan, and writes its page if one is asked for.
  [[nodiscard]] PlanReport plan() const;

  PlanJob job;
  bool compares = false;  ///< Whether a ranking is asked for, other than for the page.

 private:
  const Arguments& arguments_;
  nn::LoraOptions lora_;
  std::filesystem::path page_;
};

}  // namespace impel::cli
