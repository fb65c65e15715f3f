#include "base/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include "base/arithmetic.h"
#include "base/control_groups.h"

namespace impel {
namespace {

// What follows `prefix` on the first line of `file` that starts with it.
std::string after_prefix(const std::filesystem::path& file, std::string_view prefix) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(prefix)) return line.substr(prefix.size());
  }
  return {};
}

std::vector<std::filesystem::path> own_groups(std::string_view controller) {
  std::ifstream list("/proc/self/cgroup");
  return control_groups(list, controller);
}

// Zero if there is none. The first version of control groups has a file for each number.
int64_t number_in(const std::filesystem::path& file) {
  int64_t number = 0;
  std::ifstream(file) >> number;
  return number;
}

int64_t number_after(const std::filesystem::path& file, std::string_view prefix) {
  return std::strtoll(after_prefix(file, prefix).c_str(), nullptr, 10);
}

int64_t status_bytes(std::string_view field) {
  return number_after("/proc/self/status", field) * 1024;
}

}  // namespace

int usable_cores() {
  static const int count = [] {
    cpu_set_t mask;
    int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                                  : sysconf(_SC_NPROCESSORS_ONLN);
    for (const auto& group : own_groups("cpu")) {
      int64_t quota = number_in(group / "cpu.cfs_quota_us");
      int64_t period = number_in(group / "cpu.cfs_period_us");
      std::ifstream(group / "cpu.max") >> quota >> period;
      if (quota > 0 && period > 0) cores = std::min(cores, ceil_div(quota, period));
    }
    return static_cast<int>(std::max<int64_t>(cores, 1));
  }();
  return count;
}

int64_t usable_memory() {
  static const int64_t limit = [] {
    int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    for (const auto& group : own_groups("memory")) {
      for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
        if (const int64_t most = number_in(group / file); most > 0) bytes = std::min(bytes, most);
      }
    }
    rlimit space{};
    if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur < static_cast<rlim_t>(bytes)) {
      bytes = static_cast<int64_t>(space.rlim_cur);
    }
    return bytes;
  }();
  return limit;
}

// Files that are cached give way when memory is wanted, so only anonymous pages count as held.
int64_t available_memory() {
  const int64_t own = status_bytes("RssAnon:");
  int64_t bytes = usable_memory();
  if (const int64_t kib = number_after("/proc/meminfo", "MemAvailable:"); kib > 0) {
    bytes = std::min(bytes, kib * 1024 + own);
  }
  const auto cut_to = [&](int64_t limit, int64_t held) {
    if (limit > 0) bytes = std::min(bytes, limit - std::max<int64_t>(held - own, 0));
  };
  for (const auto& group : own_groups("memory")) {
    cut_to(number_in(group / "memory.max"), number_after(group / "memory.stat", "anon "));
    cut_to(number_in(group / "memory.limit_in_bytes"),
           number_after(group / "memory.stat", "total_rss "));
  }
  return bytes;
}

std::string processor_name() {
  const std::string name = after_prefix("/proc/cpuinfo", "model name\t: ");
  return name.empty() ? "CPU" : name;
}

int64_t resident_bytes() { return status_bytes("VmRSS:"); }
int64_t peak_resident_bytes() { return status_bytes("VmHWM:"); }

}  // namespace impel
