#pragma once
#include "impel/variable.h"

namespace impel {

/// Notes the variables that this thread reads until the end of the scope. It shows up one that a
/// model uses but does not name.
class WatchVariables {
 public:
  WatchVariables();
  ~WatchVariables();
  WatchVariables(const WatchVariables&) = delete;
  WatchVariables& operator=(const WatchVariables&) = delete;

  /// Each once, in the order first read.
  [[nodiscard]] Variables read() const;

 private:
  friend class Variable;
  WatchVariables* outer_;
  Variables reads_;
};

}  // namespace impel
