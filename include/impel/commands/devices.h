// `impel devices`, as a function.
#pragma once
#include "impel/rates.h"

namespace impel {

struct DevicesJob {
  std::string device = "auto";  ///< One to report on, or "auto" for all.
  int threads = 0;
  bool recalibrate = false;  ///< Whether to measure again the rates that are cached.
};

struct DeviceReport {
  DeviceInfo info;
  DeviceRates rates;  ///< Zero for a device that cannot be used.
};

[[nodiscard]] std::vector<DeviceReport> run_devices(const DevicesJob& job = {});

}  // namespace impel
