// The reference agrees with PyTorch, whose answers golden/make_ops.py recorded.
#include <set>

#include "conformance/check.h"
#include "impel/safetensors.h"
#include "support/devices.h"

namespace impel::test {
namespace {

/// Named "row/type/position": the results, then the gradients.
const std::map<std::string, Tensor>& golden_tensors() {
  static const TensorFile file = load_safetensors("golden/ops.safetensors");
  return file.tensors;
}

bool is_golden(const Case& row) { return row.has(kGolden); }

std::vector<DType> golden_types(const Case& row) {
  if (row.has(kGoldenIntegers)) return {DType::F32, DType::U8, DType::I64};
  return {DType::F32};
}

std::string key_of(const Case& row, DType dtype) {
  return fmt::format("{}/{}", row.name, name_of(dtype));
}

Tensors recorded(const std::string& key) {
  Tensors tensors;
  while (true) {
    const auto found = golden_tensors().find(fmt::format("{}/{}", key, tensors.size()));
    if (found == golden_tensors().end()) return tensors;
    tensors.push_back(found->second);
  }
}

TEST(GoldenFile, HoldsNothingThatTheTableLacks) {
  std::set<std::string> promised;
  for (const Case& row : cases(is_golden)) {
    for (const DType dtype : golden_types(row)) promised.insert(key_of(row, dtype));
  }
  for (const auto& [name, tensor] : golden_tensors()) {
    EXPECT_TRUE(promised.contains(name.substr(0, name.rfind('/')))) << name;
  }
}

class Golden : public testing::TestWithParam<Case> {};

TEST_P(Golden, MatchesPyTorch) {
  const Case& row = GetParam();
  for (const DType dtype : golden_types(row)) {
    SCOPED_TRACE(name_of(dtype));
    const Tensors inputs = make_all(row.inputs, dtype);
    const Tensors unevaluated = row.function(inputs);
    const bool gradients = dtype == DType::F32 && has_gradients(row, inputs, unevaluated);
    const Tensors weights = weights_for(unevaluated);
    const Tensors got = run_on(
        reference_device(),
        [&](Args x) {
          return gradients ? results_and_gradients(row, x, weights) : row.function(x);
        },
        inputs);
    const Tensors want = recorded(key_of(row, dtype));
    ASSERT_EQ(got.size(), want.size()) << "golden/make_ops.py must record this row";
    EXPECT_TRUE(agree(row, dtype, got, want, unevaluated.size()));
  }
}

INSTANTIATE_TEST_SUITE_P(Table, Golden, testing::ValuesIn(cases(is_golden)),
                         [](const auto& test) { return test_name(test.param); });

}  // namespace
}  // namespace impel::test
