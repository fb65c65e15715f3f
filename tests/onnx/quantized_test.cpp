// Files in QDQ form: running them in integers, and making them.
#include "onnx/graphs.h"
#include "support/devices.h"
#include "support/peer_gradients.h"

namespace impel::onnx::built {
namespace {

// A product of `x`, quantised about `zero`, and i8 weights that have a scale for each of 5
// channels.
Graph dequantised(Node product, const Dims& x, const Shape& w, int axis, const Tensor& zero) {
  return {.nodes = {{"QuantizeLinear", {"x", "step", "zero"}, {"codes"}},
                    {"DequantizeLinear", {"codes", "step", "zero"}, {"a"}},
                    {"DequantizeLinear", {"w", "steps"}, {"b"}, {int_attribute("axis", axis)}},
                    std::move(product)},
          .initializers = {number("step", 0.013F), to_stored("zero", zero), weight("bias", {5}),
                           to_stored("w", test::make(test::whole(w, -128, 128).as(DType::I8))),
                           weight("steps", {5}, 0.001, 0.01)},
          .inputs = {port("x", x)},
          .outputs = {{"y"}, {"a"}, {"b"}}};
}

void check_in_integers(const Graph& graph, const std::function<Tensor(const Tensors&)>& in_floats) {
  const OnnxModel model = opened(graph);
  const Tensor x = test::make(test::real(model.input_types()[0].shape));
  std::string traced;
  const auto keep = [&](std::string_view pass, std::string_view text) {
    if (pass == "trace") traced = text;
  };
  std::ignore = model.run({{"x", x}}, {.on_pass = keep});
  EXPECT_THAT(traced, testing::HasSubstr("integer_conv"));
  for (const test::TestDevice& device : test::devices_under_test()) {
    const test::UseTestDevice use(device);
    const nn::NamedTensors got =
        opened(graph).run({{"x", x}}, {.pack_weights = device.simd_target != "avx2"});
    const Tensor want = in_floats(
        {got.at("a"), got.at("b"), test::make(test::real({5}, -1, 1), 4 * 256 + 's' + 'b')});
    EXPECT_TRUE(test::all_close(got.at("y"), want, test::summed(DType::F32))) << device.name;
  }
  // A device with no integer kernels must not take the sums in a half type.
  for (const Precision half : {Precision::Bf16, Precision::Fp16}) {
    const auto y_in = [&](Precision precision) {
      return model.run({{"x", x}}, {.device = Device::reference(), .precision = precision}).at("y");
    };
    EXPECT_TRUE(test::all_close(y_in(half), y_in(Precision::Fp32), {.of_typical = 0.03}));
  }
}

TEST(OnnxQuantized, ProductsInIntegersAreThoseOfTheDequantisedOperands) {
  for (const Tensor& zero :
       {scalar(uint8_t{0}), scalar(uint8_t{117}), scalar(int8_t{-128}), scalar(int8_t{9})}) {
    SCOPED_TRACE(test::values_of(zero)[0]);
    for (const int64_t padding : {0, 1}) {
      const Node node{
          "Conv", {"a", "b", "bias"}, {"y"}, {ints_attribute("pads", Dims(4, padding))}};
      check_in_integers(
          dequantised(node, {2, 8, 6, 7}, {5, 8, 3, 3}, 0, zero),
          [&](const Tensors& x) { return conv(x[0], x[1], x[2], {.padding = padding}); });
    }
    check_in_integers(dequantised({"MatMul", {"a", "b"}, {"y"}}, {2, 3, 12}, {12, 5}, 1, zero),
                      [](const Tensors& x) { return matmul(x[0], x[1]); });
    const Node gemm{"Gemm", {"a", "b", "bias"}, {"y"}, {int_attribute("transB", 1)}};
    check_in_integers(dequantised(gemm, {3, 7}, {5, 7}, 0, zero),
                      [](const Tensors& x) { return linear(x[0], x[1], x[2]); });
  }
}

// Two convolutions of `x` that each end in bytes, and whose sum does too.
Graph residual_in_bytes(int64_t channels, int64_t width, bool with_relu) {
  Graph graph{.inputs = {port("x", {2, channels, 5, 7})}, .outputs = {{"y"}}};
  const auto round_trip = [&](const std::string& name, float step, uint8_t zero) {
    graph.initializers.push_back(number(name + "_step", step));
    graph.initializers.push_back(to_stored(name + "_zero", scalar(zero)));
    graph.nodes.push_back(
        {"QuantizeLinear", {name, name + "_step", name + "_zero"}, {name + "_codes"}});
    graph.nodes.push_back({"DequantizeLinear",
                           {name + "_codes", name + "_step", name + "_zero"},
                           {name + "_rounded"}});
  };
  round_trip("x", 0.013F, width == 64 ? 0 : 117);
  for (const auto& [name, taps] : {std::pair<std::string, int64_t>{"main", 3}, {"side", 1}}) {
    const Shape filters{width, channels, taps, taps};
    graph.initializers.push_back(
        to_stored(name + "_w", test::make(test::whole(filters, -128, 128).as(DType::I8))));
    graph.initializers.push_back(
        weight(name + "_steps", {width}, 0.001 / channels, 0.01 / channels));
    graph.initializers.push_back(weight(name + "_bias", {width}));
    graph.nodes.push_back({"DequantizeLinear",
                           {name + "_w", name + "_steps"},
                           {name + "_filters"},
                           {int_attribute("axis", 0)}});
    graph.nodes.push_back({"Conv",
                           {"x_rounded", name + "_filters", name + "_bias"},
                           {name},
                           {ints_attribute("pads", Dims(4, taps / 2))}});
    round_trip(name, taps == 1 ? 0.011F : 0.017F, taps == 1 ? 140 : 101);
  }
  graph.nodes.push_back({"Add", {"main_rounded", "side_rounded"}, {"sum"}});
  graph.nodes.push_back({with_relu ? "Relu" : "Identity", {"sum"}, {"out"}});
  round_trip("out", 0.019F, 60);
  graph.nodes.push_back(
      {"Transpose", {"out_codes"}, {"y"}, {ints_attribute("perm", {0, 2, 3, 1})}});
  return graph;
}

TEST(OnnxQuantized, AResidualWaitsAsBytesAndIsRoundedAsInTheReference) {
  // The last is deep enough to be summed in parts.
  for (const auto& [channels, width, with_relu] :
       {std::tuple{8, 83, true}, {6, 16, false}, {2048, 64, true}}) {
    const Graph graph = residual_in_bytes(channels, width, with_relu);
    const nn::NamedTensors inputs{{"x", test::make(test::real({2, channels, 5, 7}))}};
    const Tensor want = opened(graph).run(inputs, {.device = Device::reference()}).at("y");
    for (const test::TestDevice& device : test::devices_under_test()) {
      const test::UseTestDevice use(device);
      std::string fused;
      const auto keep = [&](std::string_view pass, std::string_view text) {
        if (pass == "fuse") fused = text;
      };
      const Tensor got =
          opened(graph).run(inputs, {.on_pass = keep, .pack_weights = with_relu}).at("y");
      // A sum that lies by a tie may be rounded the other way.
      const Tensor steps = abs(cast(got, DType::F32) - cast(want, DType::F32));
      EXPECT_LE(max(steps).item(), 1) << device.name;
      EXPECT_LE(sum(steps).item(), 3) << device.name;
      if (device.device == Device::cpu()) {
        EXPECT_THAT(
            fused,
            testing::ContainsRegex(
                "u8[^=]*= map kernel[^%]*integer_conv.*u8[^=]*= map kernel[^%]*integer_conv"));
      }
    }
  }
}

TEST(OnnxQuantized, CalibrationGivesASmallerFileWithNearlyTheSameResults) {
  const OnnxModel model =
      opened(Graph{.nodes = {{"Conv", {"x", "filters"}, {"sums"}},
                             {"Relu", {"sums"}, {"maps"}},
                             {"Flatten", {"maps"}, {"rows"}},
                             {"MatMul", {"rows", "head"}, {"y"}}},
                   .initializers = {weight("filters", {16, 4, 3, 3}), weight("head", {16 * 9, 20})},
                   .inputs = {port("x", {-1, 4, 5, 5})},
                   .outputs = {{"y"}}});
  const Tensor x = test::make(test::real({8, 4, 5, 5}));
  const auto calibrate = [&](const OnnxModel& source) {
    return source.quantized([&] {
      for (const Tensor& batch : {x, x / 2}) std::ignore = source.run({{"x", batch}});
    });
  };
  const OnnxModel small = OnnxModel::from_bytes(calibrate(model).to_bytes());
  EXPECT_LT(small.to_bytes().size(), model.to_bytes().size() / 2);
  EXPECT_LT(test::norm_of(small(x), model(x)), 0.02 * test::norm_of(model(x)));
  EXPECT_THAT(test::error_of([&] { return calibrate(small); }), testing::HasSubstr("already"));
  EXPECT_THAT(test::error_of([&] { return model.quantized([] {}); }),
              testing::HasSubstr("calibration met no"));
}

}  // namespace
}  // namespace impel::onnx::built
