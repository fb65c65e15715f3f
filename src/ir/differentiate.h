#pragma once
#include "ir/node.h"

namespace impel::ir {

/// A fresh name for `x` to differentiate by, which only what is built on it afterwards depends on.
[[nodiscard]] Value mark(const Value& x);

/// Carries `seeds`, the gradients of `outputs`, back to each of `marks`. A mark that they do not
/// reach gets nothing.
[[nodiscard]] Values differentiate(const Values& outputs, const Values& seeds, const Values& marks);

/// The gradients of an op's inputs, found through its decomposition.
[[nodiscard]] Values differentiate_decomposition(Op op, const Values& inputs, const Attrs& attrs,
                                                 const Values& dy);

/// `grads`, with zeros in place of nothing.
[[nodiscard]] Values or_zeros(Values grads, const Values& values);

}  // namespace impel::ir
