// Ways to hand an op its input as a strided view of other storage.
#pragma once
#include <span>

#include "impel/tensor.h"

namespace impel::test {

struct View {
  const char* name;
  Tensor (*store)(const Tensor& values);  ///< Storage in which `open` finds `values`.
  Tensor (*open)(const Tensor& storage);
};

std::span<const View> strided_views();

}  // namespace impel::test
