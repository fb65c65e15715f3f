#pragma once
#include "impel/tensor.h"

namespace impel::test {

/// A loss and its gradients that take a kernel of every kind, on inputs that are tiny.
Tensors every_kernel(const Tensors& inputs);
Tensors every_kernel_inputs();

}  // namespace impel::test
