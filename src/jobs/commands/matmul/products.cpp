#include "jobs/commands/matmul/products.h"

#include <cmath>
#include <utility>

#include "base/fail.h"
#include "base/number.h"
#include "impel/ops.h"
#include "jobs/choice/measure.h"
#include "jobs/choice/timing.h"

namespace impel {
namespace {

constexpr int64_t kBatch = 8;
constexpr double kSecondsPerFigure = 0.15;

double element_of(const Tensor& tensor, int64_t index) {
  return read_element(tensor.dtype(), tensor.bytes().data(), index).real();
}

// The last element is the one that a kernel which stops short, or whose indices wrap, gets wrong.
void check(const Problem& problem, const Tensor& a, const Tensor& b, const Tensor& result,
           const CompileOptions& options) {
  const int64_t last = a.elements() - 1;
  const int64_t terms = problem.product == Product::Elementwise ? 1 : problem.size;
  double expected = 0;
  for (int64_t i = 0; i < terms; ++i) {
    expected += element_of(a, last - i) * element_of(b, last - i * problem.size);
  }
  const double got = element_of(result, last);
  const double tolerance = options.precision == Precision::Fp32 ? 1e-3 : 1e-2;
  if (std::abs(got - expected) <= tolerance * expected + 1e-6) return;
  fail<InternalError>("on {}, {} ends in {} instead of {}", options.device.value().name(),
                      problem.name(), got, expected);
}

std::optional<double> crossing(const MatmulBenchReport& report, Product product, size_t gpu,
                               double ProductTiming::* seconds) {
  std::optional<double> from;
  std::optional<std::pair<double, double>> last;  // The logs of a size, and of the GPU's lag there.
  for (const ProductCase& each : report.cases) {
    const ProductTiming& ours = each.timings[gpu];
    const ProductTiming& cpu = each.timings.front();
    if (each.product != product || ours.*seconds == 0 || cpu.*seconds == 0) continue;
    const auto size = static_cast<double>(each.size);
    const double lag = std::log(ours.*seconds / cpu.*seconds);
    if (lag >= 0) {
      from.reset();
    } else if (!from) {
      from = last ? std::exp(
                        std::lerp(last->first, std::log(size), last->second / (last->second - lag)))
                  : size;
    }
    last = {std::log(size), lag};
  }
  return from;
}

}  // namespace

std::string_view name_of(Product product) {
  constexpr std::array kNames{"elementwise", "matrix", "batched"};
  return kNames.at(static_cast<size_t>(product));
}

double Problem::flops() const {
  const auto n = static_cast<double>(size);
  if (product == Product::Elementwise) return n * n;
  return (product == Product::Batched ? kBatch : 1) * 2 * n * n * n;
}

double Problem::tensor_bytes(Precision precision) const {
  const auto n = static_cast<double>(size);
  return (product == Product::Batched ? kBatch : 1) * n * n *
         static_cast<double>(size_of(storage_type(precision)));
}

std::string Problem::name() const {
  return fmt::format("the {} product of size {}", name_of(product), size);
}

Workload Problem::workload(Precision precision, bool sends, bool reads) const {
  const auto bytes = static_cast<int64_t>(tensor_bytes(precision));
  const LaunchCost cost{
      static_cast<int64_t>(flops()), 3 * bytes,
      product == Product::Elementwise ? LaunchCost::Kind::Other : LaunchCost::Kind::Matmul};
  return {{{.program = {.launches = 1, .argument_bytes = 3 * bytes, .costs = {cost}},
            .bytes_in = sends ? 2 * bytes : 0,
            .bytes_out = reads ? bytes : 0}}};
}

void Problem::measure(const CompileOptions& options, ProductTiming& timing) const {
  const Device device = options.device.value();
  const TensorType type{storage_type(options.precision), product == Product::Batched
                                                             ? Shape{kBatch, size, size}
                                                             : Shape{size, size}};
  const Tensor a = random_on_host(type, 1, 1);
  const Tensor b = random_on_host(type, 1, 2);
  const auto multiply = compile(
      [this](const Tensor& x, const Tensor& y) {
        return product == Product::Elementwise ? x * y : matmul(x, y);
      },
      options);
  const auto there_and_back = [&] {
    Tensor result = multiply(unsent(a), unsent(b));
    (void)result.bytes();
    return result;
  };
  const auto warm = [&](FunctionRef<void()> call) {
    return median_seconds(time_rounds(device, call, kSecondsPerFigure));
  };

  Tensor result;
  timing.first = time_round(device, [&] { result = there_and_back(); }).seconds_each;
  check(*this, a, b, std::exchange(result, {}), options);
  if (device.is_gpu()) {
    timing.warm_with_transfer = warm([&] { there_and_back(); });
    send({a, b}, device);
  }
  timing.warm = warm([&] { multiply(a, b); });
  if (!device.is_gpu()) timing.warm_with_transfer = timing.warm;
}

std::vector<Product> products_in(const MatmulBenchReport& report) {
  std::vector<Product> products;
  for (const ProductCase& each : report.cases) {
    if (products.empty() || products.back() != each.product) products.push_back(each.product);
  }
  return products;
}

std::vector<Crossover> find_crossovers(const MatmulBenchReport& report) {
  std::vector<Crossover> crossovers;
  for (size_t gpu = 1; gpu < report.devices.size(); ++gpu) {
    for (const Product product : products_in(report)) {
      crossovers.push_back({product, report.devices[gpu].info.name,
                            crossing(report, product, gpu, &ProductTiming::warm),
                            crossing(report, product, gpu, &ProductTiming::warm_with_transfer)});
    }
  }
  return crossovers;
}

}  // namespace impel
