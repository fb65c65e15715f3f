// Products of growing size on every device: where does a GPU overtake the CPU?
// Link `impel::commands`; docs/devices.md has the details.
#pragma once
#include <filesystem>
#include <optional>

#include "impel/device.h"
#include "impel/notify.h"
#include "impel/task.h"

namespace impel {

/// At size n, each operand is n x n, or 8 of those for `Batched`.
enum class Product : uint8_t { Elementwise, Matrix, Batched };

/// "elementwise", "matrix" or "batched".
[[nodiscard]] std::string_view name_of(Product product);

struct MatmulBenchJob {
  /// By default 10, 100, 1,000 and 10,000, less what would take minutes. Sizes that are given here
  /// are run however long they take, but on the CPU through OpenCL only if that device is named.
  std::vector<int64_t> sizes;
  std::vector<Product> products;  ///< By default, all three.
  /// "auto" is every device, and each one's best precision. Operands are stored in that precision.
  Execution execution;
  /// If not empty, where `chart_of` the report is written.
  std::filesystem::path chart;
  /// Told at once of what is refused, and beforehand of what will take a while.
  Notify on_notice;
};

/// One product of one size on one device. Times are in seconds, for one call.
struct ProductTiming {
  enum class Status : uint8_t { Measured, Skipped, Refused, Failed };

  Status status = Status::Measured;
  std::string problem;  ///< Why it was not measured.
  double needed_bytes = 0;

  double first = 0;  ///< Compiling, sending the operands, running and reading the result.
  double warm = 0;   ///< With the operands and the result staying on the device.
  double warm_with_transfer = 0;

  /// What `auto` expects of the two warm times. They are 0 if it was refused.
  double predicted = 0;
  double predicted_with_transfer = 0;
};

struct ProductCase {
  Product product = Product::Matrix;
  int64_t size = 0;
  double flops = 0;
  std::vector<ProductTiming> timings;  ///< One for each of the report's devices.
  /// What `auto` picks among those devices, once they have started. Empty if it may pick none.
  std::string pick;
  std::string pick_with_transfer;
};

/// The size from which a GPU stays ahead of the CPU, interpolated between those measured. It is the
/// smallest if the GPU is always ahead, and nothing if it is behind at the largest.
struct Crossover {
  Product product = Product::Matrix;
  std::string device;
  std::optional<double> size;
  std::optional<double> size_with_transfer;
};

struct BenchedDevice {
  DeviceInfo info;
  Precision precision = Precision::Fp32;
  std::vector<Fallback> fallbacks;
};

struct MatmulBenchReport {
  std::vector<BenchedDevice> devices;
  std::vector<ProductCase> cases;  ///< By product, and then by rising size.
  std::vector<Crossover> crossovers;
};

/// Throws `Error` at once, with the bytes needed, if no size fits on any device, and `RunError` if
/// all that was tried failed. Otherwise a device that fails is reported, and costs no other result.
[[nodiscard]] MatmulBenchReport run_matmul_bench(const MatmulBenchJob& job);

/// An SVG picture, of a slide's proportions.
[[nodiscard]] std::string chart_of(const MatmulBenchReport& report);

}  // namespace impel
