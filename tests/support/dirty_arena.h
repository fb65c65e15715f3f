#pragma once
#include "impel/compile.h"
#include "impel/functional.h"
#include "support/inputs.h"

namespace impel::test {

/// Fills the start of this thread's arena with NaN, so that a kernel which reads what it never
/// wrote gives itself away. The arena is shared only while some program holds it, as this does.
class DirtyArena {
 public:
  /// On the thread's default device.
  explicit DirtyArena(int64_t bytes = 1 << 20)
      : nan_(scalar(kNan)), program_(compile([rows = bytes / 256](const Tensor& nan) {
          // No fusion avoids storing what stands between two products.
          const Tensor tall = matmul(broadcast_to(nan, {rows, 2}), broadcast_to(nan, {2, 64}));
          return matmul(transpose(make(real({rows, 1}))), tall);
        })) {
    soil();
  }

  void soil() const { eval({program_(nan_)}); }
  [[nodiscard]] int64_t bytes() const { return program_.plan({nan_.type()}).arena_bytes; }

 private:
  Tensor nan_;
  Compiled<Tensor> program_;
};

}  // namespace impel::test
