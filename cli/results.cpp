#include "results.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "console.h"
#include "progress.h"

namespace impel::cli {
namespace {

using Json = nlohmann::ordered_json;

// A file's name need not be UTF-8.
void print_json(const Json& json) {
  print_result(json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

Json json_of(const std::optional<Evaluation>& evaluation) {
  if (!evaluation) return nullptr;
  Json json{{"samples", evaluation->samples}, {"loss", evaluation->loss}};
  for (const auto& [name, value] : evaluation->metrics) json[name] = value;
  return json;
}

Json json_of(const DeviceReport& device) {
  return {{"device", device.info.name},
          {"description", device.info.description},
          {"threads", device.info.threads},
          {"memory_bytes", device.info.memory_bytes},
          {"flops_per_second", device.rates.flops_per_second},
          {"bytes_per_second", device.rates.bytes_per_second},
          {"problem", device.info.problem.empty() ? Json() : Json(device.info.problem)}};
}

std::string_view name_of(Ending ending) {
  if (ending == Ending::Finished) return "finished";
  return ending == Ending::StoppedEarly ? "stopped early" : "interrupted";
}

}  // namespace

void print(const TrainJob& job, const TrainReport& report, bool json) {
  const TrainResult& result = report.result;
  const std::string folder = report.setup.folder.string();
  if (json) {
    print_json({{"status", name_of(result.ending)},
                {"out", folder},
                {"device", result.plan.device.name()},
                {"threads", result.plan.device.threads()},
                {"epochs", result.history.size()},
                {"best_epoch", result.best_epoch},
                {"steps", result.steps},
                {"seconds", result.seconds},
                {"train_loss", result.train_loss},
                {"val", json_of(result.validation)},
                {"planned_bytes", result.plan.planned_bytes},
                {"peak_bytes", result.peak_bytes}});
  } else if (result.ending != Ending::Cancelled) {
    const int64_t epoch = job.options.keep_best ? result.best_epoch : std::ssize(result.history);
    print_result(fmt::format("{}: epoch {}, val {}; {} in {}", printable(folder), epoch,
                             summarize(result.validation.value()),
                             counted(result.steps - result.plan.steps_done, "step"),
                             format_duration(result.seconds)));
  }
}

void print(const Evaluation& evaluation, bool json) {
  if (json) {
    print_json(json_of(evaluation));
  } else {
    print_result(fmt::format("{} samples: {}", evaluation.samples, summarize(evaluation)));
  }
}

void print(const Prediction& prediction, bool json) {
  if (json) {
    print_json({{"input", prediction.input.string()},
                {"label", prediction.label},
                {"index", prediction.index},
                {"score", prediction.score}});
  } else {
    print_result(fmt::format("{}\t{}\t{:.4f}", printable(prediction.input.string()),
                             printable(prediction.label), prediction.score));
  }
}

void print(const BenchJob& job, const BenchReport& report, bool json) {
  if (json) {
    print_json({{"model", job.model},
                {"mode", job.mode},
                {"batch_size", job.batch_size},
                {"device", report.device.name()},
                {"threads", report.device.threads()},
                {"steps", report.steps},
                {"step_ms", report.step_ms},
                {"first_step_ms", report.first_step_ms},
                {"flops", report.flops},
                {"launches", report.launches},
                {"planned_bytes", report.planned_bytes},
                {"peak_bytes", report.peak_bytes}});
    return;
  }
  const double per_second = 1e3 / report.step_ms;
  print_result(fmt::format("{}, {}, batch {} on {}", printable(job.model), job.mode, job.batch_size,
                           summarize(report.device)));
  print_result(fmt::format("step        {:.3f} ms, the median of {}; {} launches", report.step_ms,
                           report.steps, report.launches));
  print_result(fmt::format("rate        {:.0f} samples/s, {:.1f} GFLOP/s",
                           static_cast<double>(job.batch_size) * per_second,
                           static_cast<double>(report.flops) * per_second / 1e9));
  print_result(fmt::format("first step  {:.0f} ms after launch", report.first_step_ms));
  print_result(fmt::format("memory      {} planned, {} at the peak",
                           format_size(report.planned_bytes), format_size(report.peak_bytes)));
}

void print(const std::vector<DeviceReport>& devices, bool json) {
  if (json) {
    Json list = Json::array();
    for (const DeviceReport& device : devices) list.push_back(json_of(device));
    print_json({{"devices", list}});
    return;
  }
  for (const auto& [info, rates] : devices) {
    if (!info.problem.empty()) {
      print_result(info.problem);
      continue;
    }
    const std::string threads = info.threads > 0 ? fmt::format("threads {}, ", info.threads) : "";
    print_result(fmt::format("{}: {}\n  {}memory {}, {:.0f} GFLOP/s in fp32, reads {:.1f} GB/s",
                             info.name, info.description, threads, format_size(info.memory_bytes),
                             rates.flops_per_second / 1e9, rates.bytes_per_second / 1e9));
  }
}

}  // namespace impel::cli
