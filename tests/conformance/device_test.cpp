// Every device agrees with the reference on every row.
#include "conformance/check.h"
#include "conformance/views.h"
#include "support/devices.h"

namespace impel::test {
namespace {

std::vector<DType> types_of(const Case& row) {
  if (row.has(kOneType)) return {DType::F32};
  std::vector<DType> types = {DType::F32, DType::BF16, DType::F16};
  if (row.has(kIntegers)) types.insert(types.end(), {DType::U8, DType::I8, DType::I32, DType::I64});
  if (row.has(kBools)) types.push_back(DType::Bool);
  return types;
}

Tensors each(Tensor (*function)(const Tensor&), Args tensors) {
  Tensors results;
  for (const Tensor& tensor : tensors) results.push_back(function(tensor));
  return results;
}

/// A row in one type, with the reference's answer.
class Trial {
 public:
  Trial(const Case& row, DType dtype)
      : row_(row), dtype_(dtype), arguments_(make_all(row.inputs, dtype)) {
    const Tensors unevaluated = row.function(arguments_);
    results_ = unevaluated.size();
    gradients_ = has_gradients(row, arguments_, unevaluated);
    if (gradients_) {
      for (const Tensor& weight : weights_for(unevaluated)) arguments_.push_back(weight);
    }
    want_ = run_on(reference_device(), [this](Args x) { return everything(x); }, arguments_);
  }

  /// Without gradients there are fewer users of each value, and so other fusions.
  void check_results_alone() const {
    if (gradients_) check("alone", [this](Args x) { return row_.function(inputs(x)); }, arguments_);
  }

  void check_dense() const {
    check("dense", [this](Args x) { return everything(x); }, arguments_);
  }

  /// The weights are viewed too, so that gradients arrive strided.
  void check_view(const View& view) const {
    const Tensors storage = run_on(
        devices_under_test().front(), [&](Args x) { return each(view.store, x); }, arguments_);
    check(view.name, [&](Args x) { return everything(each(view.open, x)); }, storage);
  }

 private:
  [[nodiscard]] Tensors inputs(Args arguments) const {
    return {arguments.begin(), arguments.begin() + std::ssize(row_.inputs)};
  }

  [[nodiscard]] Tensors everything(Args arguments) const {
    if (!gradients_) return row_.function(arguments);
    const Tensors weights(arguments.begin() + std::ssize(row_.inputs), arguments.end());
    return results_and_gradients(row_, inputs(arguments), weights);
  }

  /// Reports the first device that is wrong, since the others would mostly repeat it.
  void check(const char* how, const Function& function, Args arguments) const {
    for (const TestDevice& device : devices_under_test()) {
      SCOPED_TRACE(fmt::format("{}, {}, on {}", name_of(dtype_), how, device.name));
      Tensors got;
      ASSERT_NO_THROW(got = run_on(device, function, arguments));
      ASSERT_TRUE(agree(row_, dtype_, got, want_, results_));
    }
  }

  const Case& row_;
  DType dtype_;
  Tensors arguments_;  ///< The inputs, then the weights of the results.
  size_t results_ = 0;
  bool gradients_ = false;
  Tensors want_;
};

class Conformance : public testing::TestWithParam<Case> {};

TEST_P(Conformance, MatchesReference) {
  const std::span<const View> views = strided_views();
  size_t turn = GetParam().name.size();
  for (const DType dtype : types_of(GetParam())) {
    const Trial trial(GetParam(), dtype);
    trial.check_dense();
    if (dtype == DType::F32) {
      trial.check_results_alone();
      for (const View& view : views) trial.check_view(view);
    } else {
      trial.check_view(views[turn++ % views.size()]);
    }
    if (HasFailure()) return;
  }
}

INSTANTIATE_TEST_SUITE_P(Table, Conformance, testing::ValuesIn(cases()),
                         [](const auto& test) { return test_name(test.param); });

}  // namespace
}  // namespace impel::test
