#include "models/language/kept.h"

#include "tensor/access.h"

namespace impel::language {

Kept::Kept(const Model& model, int64_t rows, int64_t capacity) {
  const StackDesign& stack = model.design.decoder.value();
  const Shape shape{rows, capacity, stack.key_heads / model.network.decoder.value().ranks().size,
                    stack.depth};
  keys = Variable(zeros(shape));
  values = Variable(zeros(shape));
}

void Kept::grow_to(int64_t capacity) {
  const Tensors longer{lengthened(keys, capacity), lengthened(values, capacity)};
  eval(longer);
  keys = Variable(longer[0]);
  values = Variable(longer[1]);
}

Tensor lengthened(const Tensor& x, int64_t length) {
  return pad(x, {0, 0, 0, 0}, {0, length - x.dim(1), 0, 0});
}

Tensor put(const Tensor& all, const Tensor& entry, const Tensor& places) {
  return detail::wrap(ir::make(ir::Op::Put, detail::values_of({all, entry, places})));
}

}  // namespace impel::language
