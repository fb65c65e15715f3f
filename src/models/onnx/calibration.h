#pragma once
#include <map>
#include <optional>

#include "models/onnx/import.h"

namespace impel::onnx {

/// While one lives, the programs that this thread compiles from ONNX models note the least and the
/// greatest value that each product with stored weights is given.
class Calibration {
 public:
  Calibration();
  ~Calibration();
  Calibration(const Calibration&) = delete;
  Calibration& operator=(const Calibration&) = delete;

  /// Null if there is none.
  [[nodiscard]] static Calibration* active();

  void observe(const std::string& name, const Tensor& x);

  /// Zero is within it. Nothing if no such value was seen.
  [[nodiscard]] std::optional<std::pair<float, float>> range_of(const std::string& name) const;

 private:
  Calibration* outer_;
  std::map<std::string, Variable> extremes_;  // The greatest of -x and of x.
};

/// The f32 weights of a product that can be quantised, as the product takes them.
struct ProductWeights {
  Tensor values;
  int channel_axis = 0;
};
[[nodiscard]] std::optional<ProductWeights> weights_to_quantize(const Import& import,
                                                                const Step& step);

/// `import`'s model in QDQ form. Throws `Error` if nothing in it was observed.
[[nodiscard]] Model quantized(const Import& import, const Calibration& calibration);

}  // namespace impel::onnx
