#include "jobs/placement.h"

#include <tuple>

#include "base/fail.h"
#include "tensor/devices.h"

namespace impel {
namespace {

constexpr std::string_view kAuto = "auto";

bool has_hardware_for(const Device& device, Precision precision) {
  return detail::has_hardware_for(best_precision(device), precision);
}

Precision precision_on(const Device& device, const Execution& execution) {
  if (execution.precision == kAuto) return best_precision(device);
  const Precision precision = parse_precision(execution.precision);
  if (precision == Precision::Tf32 && !has_hardware_for(device, precision)) {
    fail(
        "precision tf32 is not available on {}: it needs an NVIDIA card from sm_80 on. Use auto, "
        "fp32, bf16 or fp16.",
        device.name());
  }
  return precision;
}

Placement on(const Device& device, const Execution& execution, std::string reason = {}) {
  return {device, std::move(reason), precision_on(device, execution), execution.deterministic};
}

Placement announced(Placement placement, const Execution& execution) {
  if (execution.on_placed) execution.on_placed(placement);
  return placement;
}

Device named_or_default(const Execution& execution) {
  const Device usual = default_device();
  return Device::parse(execution.device == kAuto ? usual.name() : execution.device,
                       execution.threads == 0 ? usual.threads() : execution.threads);
}

Device device_to_resume_on(const Execution& execution, const SavedPlacement& saved,
                           std::string_view folder) {
  const int threads = execution.threads == 0 ? saved.threads : execution.threads;
  if (execution.device != kAuto) {
    const Device named = named_or_default(execution);
    return named.name() == saved.device ? Device::parse(saved.device, threads) : named;
  }
  try {
    return Device::parse(saved.device, threads);
  } catch (const Error& error) {
    fail(
        "cannot resume {} on {}, where it ran. Name another device, such as cpu, to go on there. "
        "The cause: {}",
        folder, saved.device, error.what());
  }
}

}  // namespace

void check_execution(const Execution& execution) {
  const Device device = named_or_default(execution);
  if (execution.device != kAuto) {
    std::ignore = precision_on(device, execution);
  } else if (execution.precision != kAuto) {
    std::ignore = parse_precision(execution.precision);
  }
}

Precision parse_precision(std::string_view name) {
  using enum Precision;
  for (const Precision precision : {Fp32, Tf32, Bf16, Fp16}) {
    if (name_of(precision) == name) return precision;
  }
  fail("there is no precision '{}'. Use auto, fp32, tf32, bf16 or fp16.", name);
}

Placement place(const Execution& execution, Planner plan) {
  check_execution(execution);
  Choice choice = choose_device(execution, plan);
  return announced(on(choice.device, execution, std::move(choice.reason)), execution);
}

Placement place_again(const Execution& execution, const SavedPlacement& saved,
                      std::string_view folder) {
  const Device device = device_to_resume_on(execution, saved, folder);
  Placement placement =
      on(device, execution, execution.device == kAuto ? "where the run was saved" : "");
  const bool stays = device.name() == saved.device && saved.precision != Precision::Tf32;
  if (execution.precision == kAuto && (stays || has_hardware_for(device, saved.precision))) {
    placement.precision = saved.precision;
  }
  placement.deterministic = execution.deterministic || saved.deterministic;
  return announced(std::move(placement), execution);
}

CompileOptions options_for(const Placement& placement, const Execution& execution) {
  return {.device = placement.device,
          .precision = placement.precision,
          .deterministic = placement.deterministic,
          .on_pass = execution.on_pass,
          .on_run = execution.on_run};
}

CompileOptions resolve(const Execution& execution) {
  return options_for(on(named_or_default(execution), execution), execution);
}

Execution execution_on(const Placement& placement, Execution asked) {
  asked.device = placement.device.name();
  asked.precision = name_of(placement.precision);
  asked.on_placed = nullptr;
  return asked;
}

Device host_of(const Device& device) {
  return device.is_gpu() ? Device::cpu(device.threads()) : device;
}

}  // namespace impel
