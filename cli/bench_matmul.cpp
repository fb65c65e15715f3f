#include "bench_matmul.h"

#include <fmt/core.h>

#include <algorithm>

#include "json.h"
#include "running.h"

namespace impel::cli {
namespace {

using Status = ProductTiming::Status;

const char* word_for(Status status) {
  constexpr std::array kWords{"measured", "skipped", "refused", "failed"};
  return kWords.at(static_cast<size_t>(status));
}

Json timing_json(const ProductCase& each, const ProductTiming& timing,
                 const BenchedDevice& device) {
  const auto in_ms = [](double seconds) { return seconds > 0 ? Json(1e3 * seconds) : Json(); };
  const double bytes = timing.needed_bytes;
  return {{"device", device.info.name},
          {"precision", name_of(device.precision)},
          {"status", word_for(timing.status)},
          {"problem", timing.problem.empty() ? Json() : Json(timing.problem)},
          {"needed_bytes", bytes < 0x1p62 ? Json(static_cast<int64_t>(bytes)) : Json(bytes)},
          {"first_ms", in_ms(timing.first)},
          {"warm_ms", in_ms(timing.warm)},
          {"warm_with_transfer_ms", in_ms(timing.warm_with_transfer)},
          {"flops_per_second", timing.warm > 0 ? Json(each.flops / timing.warm) : Json()},
          {"predicted_ms", in_ms(timing.predicted)},
          {"predicted_with_transfer_ms", in_ms(timing.predicted_with_transfer)}};
}

Json report_json(const MatmulBenchReport& report) {
  const auto name_or_null = [](const std::string& name) {
    return name.empty() ? Json() : Json(name);
  };
  Json json{{"devices", Json::array()}, {"cases", Json::array()}, {"crossovers", Json::array()}};
  for (const BenchedDevice& device : report.devices) {
    json["devices"].push_back({{"device", device.info.name},
                               {"description", device.info.description},
                               {"threads", device.info.threads},
                               {"precision", name_of(device.precision)},
                               {"fallbacks", json_of(device.fallbacks)}});
  }
  for (const ProductCase& each : report.cases) {
    Json timings = Json::array();
    for (size_t i = 0; i < each.timings.size(); ++i) {
      timings.push_back(timing_json(each, each.timings[i], report.devices[i]));
    }
    json["cases"].push_back({{"operation", name_of(each.product)},
                             {"size", each.size},
                             {"flops", each.flops},
                             {"auto", name_or_null(each.pick_with_transfer)},
                             {"auto_resident", name_or_null(each.pick)},
                             {"timings", timings}});
  }
  for (const Crossover& crossover : report.crossovers) {
    json["crossovers"].push_back({{"operation", name_of(crossover.product)},
                                  {"device", crossover.device},
                                  {"size", json_of(crossover.size)},
                                  {"size_with_transfer", json_of(crossover.size_with_transfer)}});
  }
  return json;
}

std::string figures_of(const ProductCase& each, const ProductTiming& timing) {
  if (timing.status != Status::Measured) {
    return fmt::format("  {}: {}", word_for(timing.status), printable(timing.problem));
  }
  const double rate = each.flops / timing.warm / 1e9;
  return fmt::format("{:>12}{:>11}{:>11.{}f}{:>15}{:>11}", format_seconds(timing.first),
                     format_seconds(timing.warm), rate, rate < 10 ? 3 : 1,
                     format_seconds(timing.warm_with_transfer),
                     format_seconds(timing.predicted_with_transfer));
}

std::string describe(const Crossover& crossover) {
  const auto from = [](std::optional<double> size) {
    return size ? fmt::format("from a size of about {:.0f}", *size) : "at none of the sizes timed";
  };
  const bool ever = crossover.size || crossover.size_with_transfer;
  return fmt::format("{} overtakes the CPU {}{}", crossover.device, from(crossover.size),
                     ever ? ", and with transfer " + from(crossover.size_with_transfer) : "");
}

void print_table(const MatmulBenchReport& report, Product product) {
  print_result(fmt::format("\n{:<22}{:>12}{:>11}{:>11}{:>15}{:>11}",
                           product == Product::Batched ? "batched, 8 at a time" : name_of(product),
                           "first call", "warm", "GFLOP/s", "with transfer", "predicted"));
  for (const ProductCase& each : report.cases) {
    for (size_t i = 0; each.product == product && i < each.timings.size(); ++i) {
      const std::string& device = report.devices[i].info.name;
      const bool picked = each.timings.size() > 1 && device == each.pick_with_transfer;
      print_result(fmt::format("{:>10}  {:<10}{}{}", i == 0 ? std::to_string(each.size) : "",
                               device, figures_of(each, each.timings[i]),
                               picked ? "  <- auto" : ""));
    }
  }
  for (const Crossover& crossover : report.crossovers) {
    if (crossover.product == product) print_result(describe(crossover));
  }
}

void print(const MatmulBenchReport& report) {
  for (const auto& [info, precision, taken] : report.devices) {
    print_result(fmt::format("{}: {}{}, {}", info.name, printable(info.description),
                             info.threads > 0 ? ", " + counted(info.threads, "thread") : "",
                             name_of(precision)));
  }
  for (const ProductCase& each : report.cases) {
    if (each.size == report.cases.front().size) print_table(report, each.product);
  }
  const auto skips = [](const ProductCase& each) {
    return std::ranges::count(each.timings, Status::Skipped, &ProductTiming::status) > 0;
  };
  if (std::ranges::any_of(report.cases, skips)) {
    print_note("To run what was skipped, ask for it with --sizes and --device.");
  }
}

}  // namespace

Product parse_product(const std::string& name) {
  for (const Product product : {Product::Elementwise, Product::Matrix, Product::Batched}) {
    if (name == name_of(product)) return product;
  }
  throw Error(fmt::format("--operations: '{}' is not elementwise, matrix or batched", name));
}

void bench_matmul(MatmulBenchJob job, bool json) {
  job.on_notice = print_note;
  const MatmulBenchReport report = run_matmul_bench(job);
  if (json) {
    print_json(report_json(report));
  } else {
    print(report);
  }
  for (const BenchedDevice& device : report.devices) note_fallbacks(device.fallbacks);
}

}  // namespace impel::cli
