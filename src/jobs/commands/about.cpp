#include "impel/commands.h"
#include "jobs/running.h"

namespace impel {

std::string_view version() { return IMPEL_VERSION; }

std::vector<DeviceReport> run_devices(const Execution& execution) {
  const Device chosen = *resolve(execution).device;
  std::vector<DeviceReport> reports;
  for (DeviceInfo& info :
       execution.device == "auto" ? list_devices() : std::vector{describe(chosen)}) {
    if (!info.problem.empty()) {
      reports.push_back({std::move(info), {}});
      continue;
    }
    const Device device = Device::parse(info.name, execution.threads);
    reports.push_back({describe(device), measure_rates(device)});
  }
  return reports;
}

}  // namespace impel
