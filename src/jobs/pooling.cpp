#include "jobs/pooling.h"

#include <cstring>

namespace impel {
namespace {

void put(std::string& text, std::span<const std::byte> bytes) {
  text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void put(std::string& text, int64_t number) { put(text, std::as_bytes(std::span(&number, 1))); }

std::span<const std::byte> take(std::string_view& text, size_t bytes) {
  const std::span taken = std::as_bytes(std::span(text.substr(0, bytes)));
  text.remove_prefix(taken.size());
  return taken;
}

int64_t take_number(std::string_view& text) {
  int64_t number = 0;
  std::ranges::copy(take(text, sizeof number),
                    std::as_writable_bytes(std::span(&number, 1)).data());
  return number;
}

}  // namespace

Tensors pool(const Tensors& own, const distributed::Layout& layout) {
  if (layout.group.size() == 1) return own;
  std::string sent;
  for (const Tensor& tensor : layout.row->rank == 0 ? own : Tensors{}) {
    put(sent, static_cast<int64_t>(tensor.dtype()));
    put(sent, tensor.rank());
    for (const int64_t size : tensor.shape()) put(sent, size);
    put(sent, tensor.bytes());
  }
  Tensors all;
  for (const std::string& received : layout.group.exchange(sent)) {
    for (std::string_view text = received; !text.empty();) {
      const auto dtype = static_cast<DType>(take_number(text));
      Dims dims(take_number(text));
      for (int64_t& size : dims) size = take_number(text);
      const TensorType type{dtype, dims};
      all.push_back(Tensor::from_bytes(type, take(text, type.bytes())));
    }
  }
  return all;
}

}  // namespace impel
