#include "base/format.h"
#include "tensor/access.h"

namespace impel {
namespace {

// Of a long axis, this many entries are shown at each end.
constexpr int64_t kEdge = 3;

void append(std::string& text, const Tensor& tensor, int axis, int64_t first, int64_t elements) {
  if (axis == tensor.rank()) {
    text += to_string(read_element(tensor.dtype(), tensor.bytes().data(), first), tensor.dtype());
    return;
  }
  const int64_t size = tensor.dim(axis);
  const bool innermost = axis + 1 == tensor.rank();
  const std::string separator = innermost ? ", " : ",\n" + std::string(axis + 1, ' ');
  text += '[';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) text += separator;
    if (i == kEdge && size > 4 * kEdge) {
      text += "..." + separator;
      i = size - kEdge;
    }
    append(text, tensor, axis + 1, first + i * (elements / size), elements / size);
  }
  text += ']';
}

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  std::string text = to_string(tensor.type());
  if (detail::value_of(tensor)->traced) return text + " (being compiled)";
  text += tensor.rank() < 2 ? ' ' : '\n';
  append(text, tensor, 0, 0, tensor.elements());
  return text;
}

}  // namespace impel
