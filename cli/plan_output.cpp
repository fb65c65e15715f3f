#include "plan_output.h"

#include <fmt/ranges.h>

#include "json.h"
#include "quantities.h"

namespace impel::cli {
namespace {

std::vector<std::pair<const char*, int64_t>> parts_of(const MemoryPlan& memory) {
  return {{"weights", memory.weights},     {"gradients", memory.gradients},
          {"optimizer", memory.optimizer}, {"activations", memory.activations},
          {"workspace", memory.workspace}, {"runtime", memory.runtime}};
}

Json estimate_json(const Estimate& plan) {
  Json memory;
  for (const auto& [name, bytes] : parts_of(plan.memory)) memory[name] = bytes;
  Json limits;
  for (size_t i = 0; i < plan.seconds_by_limit.size(); ++i) {
    limits[std::string(name_of(static_cast<Limit>(i)))] = 1e3 * plan.seconds_by_limit.at(i);
  }
  return {{"device", plan.device},
          {"title", plan.title},
          {"caveat", plan.caveat.empty() ? Json() : Json(plan.caveat)},
          {"local", plan.is_local},
          {"ranks", plan.ranks},
          {"machines", plan.machines},
          {"precision", name_of(plan.precision)},
          {"sharding", name_of(plan.sharding)},
          {"tensor_parallel", plan.tensor_parallel},
          {"micro_batch_size", plan.micro_batch_size},
          {"recompute", name_of(plan.recompute)},
          {"fits", plan.fits},
          {"planned_bytes", plan.memory.total()},
          {"capacity_bytes", plan.capacity_bytes},
          {"memory", memory},
          {"step_ms", 1e3 * plan.step_seconds},
          {"step_ms_low", 1e3 * plan.step_seconds_low},
          {"step_ms_high", 1e3 * plan.step_seconds_high},
          {"limit", name_of(plan.limit())},
          {"step_ms_by_limit", limits},
          {"samples_per_second", plan.samples_per_second},
          {"total_seconds", plan.total_seconds},
          {"joules_per_step", plan.joules_per_step},
          {"total_joules", plan.total_joules},
          {"dollars", plan.dollars},
          {"dollars_per_hour", plan.dollars_per_hour},
          {"break_even_hours", cli::json_of(plan.break_even_hours)},
          {"within_limits", plan.within_limits}};
}

std::string format_dollars(double dollars) {
  return dollars < 0.005 ? "< $0.01" : fmt::format("${:.2f}", dollars);
}

std::string device_of(const Estimate& plan) {
  return (plan.ranks > 1 ? fmt::format("{} x ", plan.ranks) : "") + printable(plan.device);
}

// What it does to fit, if anything.
std::vector<std::string> measures_of(const Estimate& plan, int64_t batch_size) {
  std::vector<std::string> measures;
  if (plan.tensor_parallel > 1) {
    measures.push_back(fmt::format("layers split over {}", plan.tensor_parallel));
  }
  if (plan.sharding != Sharding::None)
    measures.push_back(fmt::format("sharded {}", name_of(plan.sharding)));
  if (plan.micro_batch_size * (plan.ranks / plan.tensor_parallel) < batch_size) {
    measures.push_back(fmt::format("micro-batches of {}", plan.micro_batch_size));
  }
  if (plan.recompute != Recompute::None) {
    measures.push_back(fmt::format("recomputing {}", name_of(plan.recompute)));
  }
  return measures;
}

void print_row(std::string_view label, std::string_view text) {
  print_result(fmt::format("{:<8}{}", label, text));
}

void print_memory(const PlanReport& report) {
  const Estimate& plan = report.estimate;
  const std::vector<std::string> measures = measures_of(plan, report.batch_size);
  print_row("memory",
            fmt::format("{} of {}{}: {}{}{}", format_bytes(plan.memory.total()),
                        format_bytes(plan.capacity_bytes), plan.ranks > 1 ? " on each" : "",
                        plan.fits ? "it fits" : "it does NOT fit",
                        measures.empty() ? "" : ", with ", fmt::join(measures, ", ")));
  for (const auto& [name, bytes] : parts_of(plan.memory)) {
    if (bytes > 0 || report.mode == "train")
      print_row("", fmt::format("  {:<12}{:>11}", name, format_bytes(bytes)));
  }
  if (report.largest_batch > 0) {
    print_row("", fmt::format("one rank holds up to {} at once, without recomputing",
                              counted(report.largest_batch, "sample")));
  }
}

void print_time(const PlanReport& report) {
  const Estimate& plan = report.estimate;
  print_row("step", fmt::format("{} ({} to {}), {:.{}f} {}/s", format_seconds(plan.step_seconds),
                                format_seconds(plan.step_seconds_low),
                                format_seconds(plan.step_seconds_high), plan.samples_per_second,
                                plan.samples_per_second < 100 ? 1 : 0,
                                report.mode == "decode" ? "tokens" : "samples"));
  std::vector<std::string> shares;
  for (size_t i = 0; i < plan.seconds_by_limit.size(); ++i) {
    const double percent = 100 * plan.seconds_by_limit.at(i) / plan.step_seconds;
    if (percent >= 0.5)
      shares.push_back(fmt::format("{} {:.0f}%", name_of(static_cast<Limit>(i)), percent));
  }
  print_row("limits", fmt::format("{}", fmt::join(shares, ", ")));
  print_row("total", fmt::format("{} for {}", format_duration(plan.total_seconds),
                                 counted(report.steps, "step")));
  print_row("energy", fmt::format("about {} a step, {} in all", format_energy(plan.joules_per_step),
                                  format_energy(plan.total_joules)));
  print_row("cost", plan.is_local
                        ? format_dollars(plan.dollars) + " of electricity, at an assumed price"
                        : fmt::format("{}, at an assumed {} an hour", format_dollars(plan.dollars),
                                      format_dollars(plan.dollars_per_hour)));
}

void print_ranking(const PlanReport& report) {
  constexpr std::string_view kRow = "{:<20}{:<6}{:>9}{:>11}{:>12}{:>11}  {}";
  const auto row = [&](const auto&... cells) {
    std::string line = fmt::format(fmt::runtime(kRow), cells...);
    print_result(line.erase(line.find_last_not_of(' ') + 1));
  };
  print_result("");
  row("device", "", "time", "cost", "energy", "buy after", "");
  for (const Estimate& plan : report.ranking) {
    if (!plan.fits) {
      row(device_of(plan), name_of(plan.precision), "", "", "", "",
          "does not fit: " + format_bytes(plan.memory.total()));
      continue;
    }
    std::vector<std::string> notes = measures_of(plan, report.batch_size);
    if (!plan.within_limits) notes.insert(notes.begin(), "beyond the limits");
    if (!plan.caveat.empty()) notes.emplace_back("the hardware's figure, not Impel's");
    row(device_of(plan), name_of(plan.precision), format_duration(plan.total_seconds),
        format_dollars(plan.dollars), format_energy(plan.total_joules),
        plan.break_even_hours ? fmt::format("{:.0f} h", *plan.break_even_hours) : "",
        fmt::join(notes, ", "));
  }
  print_result(fmt::format(
      "\n{}\nBuying a card beats renting after those hours of use. Prices are assumptions.",
      printable(report.verdict)));
}

}  // namespace

void print_plan(const PlanReport& report, const std::string& command, bool with_ranking) {
  const Estimate& plan = report.estimate;
  print_row("job", fmt::format("{}, {} parameters; {}{}, batch {} of {}", printable(report.model),
                               report.parameters, report.mode,
                               report.optimizer.empty() ? "" : " with " + report.optimizer,
                               report.batch_size, to_string(report.sample)));
  print_row("device", fmt::format("{} ({}), {}", device_of(plan), printable(plan.title),
                                  name_of(plan.precision)));
  if (!plan.caveat.empty()) print_row("", printable(plan.caveat));
  print_memory(report);
  if (plan.fits) print_time(report);
  for (const std::string& advice : report.advice) {
    print_row(&advice == report.advice.data() ? "advice" : "", advice);
  }
  if (!command.empty()) print_row("run", printable(command));
  if (with_ranking) print_ranking(report);
}

Json json_of(const PlanReport& report, const std::string& command) {
  Json json{{"model", report.model},           {"mode", report.mode},
            {"parameters", report.parameters}, {"batch_size", report.batch_size},
            {"steps", report.steps},           {"flops", report.flops}};
  json.update(estimate_json(report.estimate));
  json["largest_batch"] = report.largest_batch;
  json["optimizer"] = report.optimizer;
  json["advice"] = report.advice;
  if (!command.empty()) json["command"] = command;
  for (const Estimate& each : report.scaling) json["scaling"].push_back(estimate_json(each));
  for (const Estimate& each : report.ranking) json["ranking"].push_back(estimate_json(each));
  if (!report.ranking.empty()) json["verdict"] = report.verdict;
  return json;
}

}  // namespace impel::cli
