#include <fmt/core.h>

#include "commands.h"
#include "impel/commands.h"
#include "json.h"

namespace impel::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  impel devices
  impel devices --recalibrate
  impel devices --device cpu --threads 1 --json

Rates are measured once and cached. --device auto chooses by them.)";

Json rates_json(const DeviceRates& rates, bool is_gpu) {
  Json products = Json::object();
  for (const auto& [precision, curve] : rates.products) {
    products[std::string(name_of(precision))] = curve.rate();
  }
  const auto if_gpu = [&](double value) { return is_gpu ? Json(value) : Json(); };
  return {{"flops_per_second", rates.flops_per_second},
          {"bytes_per_second", rates.bytes_per_second},
          {"product_flops_per_second", products},
          {"elementwise_bytes_per_second", rates.elementwise.rate()},
          {"call_seconds", rates.call_seconds},
          {"launch_seconds", rates.launch_seconds},
          {"replayed_launch_seconds", json_of(rates.replayed_launch_seconds)},
          {"wait_seconds", if_gpu(rates.wait_seconds)},
          {"upload_bytes_per_second", if_gpu(rates.upload.rate())},
          {"download_bytes_per_second", if_gpu(rates.download.rate())},
          {"startup_seconds", if_gpu(rates.startup_seconds)},
          {"convolution_startup_seconds", if_gpu(rates.convolution_startup_seconds)},
          {"compile_seconds", if_gpu(rates.compile_seconds)}};
}

Json device_json(const DeviceReport& device) {
  const DeviceInfo& info = device.info;
  Json json{{"device", info.name},
            {"description", info.description},
            {"threads", info.threads},
            {"memory_bytes", info.memory_bytes},
            {"problem", info.problem.empty() ? Json() : Json(info.problem)}};
  const Json rates = rates_json(device.rates, !device.rates.upload.points.empty());
  for (const auto& [key, value] : rates.items()) json[key] = info.problem.empty() ? value : Json();
  return json;
}

void print(const DeviceInfo& info, const DeviceRates& rates) {
  const auto row = [](std::string_view name, const std::string& figures) {
    print_result(fmt::format("  {:<12}{}", name, figures));
  };
  const bool is_gpu = !rates.upload.points.empty();
  print_result(fmt::format("{}: {}{}", info.name, printable(info.description),
                           is_gpu ? "" : ", " + counted(info.threads, "thread")));
  std::string products;
  for (const auto& [precision, curve] : rates.products) {
    products += fmt::format("{}{} in {}", products.empty() ? "" : ", ", format_flops(curve.rate()),
                            name_of(precision));
  }
  row("products",
      products + (is_gpu ? "" : ", of a peak of " + format_flops(rates.flops_per_second)));
  row("memory",
      fmt::format(
          "{}; {:.1f} GB/s elementwise{}", format_bytes(info.memory_bytes),
          rates.elementwise.rate() / 1e9,
          is_gpu ? "" : fmt::format(", {:.1f} GB/s reading", rates.bytes_per_second / 1e9)));
  const std::optional<double> replayed = rates.replayed_launch_seconds;
  row("launch", fmt::format("{}{}; {} a call", format_seconds(rates.launch_seconds),
                            replayed ? ", or " + format_seconds(*replayed) + " replayed" : "",
                            format_seconds(rates.call_seconds)));
  if (!is_gpu) return;
  row("transfer", fmt::format("{:.1f} GB/s to it, {:.1f} GB/s back; {} to wait for a result",
                              rates.upload.rate() / 1e9, rates.download.rate() / 1e9,
                              format_seconds(rates.wait_seconds)));
  row("start-up",
      fmt::format("{}, and {} for each new kernel", format_seconds(rates.startup_seconds),
                  format_seconds(rates.compile_seconds)));
}

int run(Arguments& arguments) {
  DevicesJob job;
  bool json = false;
  arguments.flag("--recalibrate", job.recalibrate, "Measure again, whatever the cache holds");
  arguments.text("--device", "NAME", job.device, "Only this one: cpu, cuda[:N] or opencl[:N]");
  arguments.number("--threads", "N", job.threads, "Default: every core that may be used");
  arguments.flag("--json", json, "Write the result as JSON");
  if (!arguments.parse()) return 0;

  Json list = Json::array();
  for (const DeviceReport& device : run_devices(job)) {
    if (json) {
      list.push_back(device_json(device));
    } else if (device.info.problem.empty()) {
      print(device.info, device.rates);
    } else {
      print_result(printable(device.info.problem));
    }
  }
  if (json) print_json({{"devices", list}});
  return 0;
}

}  // namespace

const Command kDevices{"devices", "List the devices and their speed", kExamples, run};

}  // namespace impel::cli
