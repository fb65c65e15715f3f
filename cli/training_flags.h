// The flags that `train` and `sweep` share.
#pragma once
#include "arguments.h"
#include "impel/commands.h"

namespace impel::cli {

class TrainingFlags {
 public:
  /// Declares the model and all that shapes its training, but for where it is saved.
  explicit TrainingFlags(Arguments& arguments);
  TrainingFlags(const TrainingFlags&) = delete;
  TrainingFlags& operator=(const TrainingFlags&) = delete;

  /// Call it after parsing.
  void settle();

  TrainJob job;

 private:
  const Arguments& arguments_;
  nn::LoraOptions lora_;
};

}  // namespace impel::cli
