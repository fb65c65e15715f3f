#include "jobs/commands/serve/metrics.h"

#include <fmt/core.h>

#include "base/machine.h"

namespace impel::serve {

void Metrics::count_request(std::string_view route, int status, double seconds) {
  const std::lock_guard lock(mutex_);
  Route& counts = routes_[std::string(route)];
  ++counts.by_status[status];
  ++counts.count;
  counts.seconds += seconds;
  for (size_t i = 0; i < kBounds.size(); ++i) counts.within[i] += seconds <= kBounds[i] ? 1 : 0;
}

std::string Metrics::to_text() const {
  std::string text;
  const auto declare = [&](std::string_view name, const char* type, const char* help) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  };
  const auto put = [&](std::string_view name, const char* help, int64_t value) {
    declare(name, name.ends_with("_total") ? "counter" : "gauge", help);
    text += fmt::format("{} {}\n", name, value);
  };
  put("impel_requests_waiting", "Requests whose turn has not come.", waiting);
  put("impel_samples_running", "Samples in the present batch.", running);
  put("impel_requests_abandoned_total", "Requests whose work was cancelled.", abandoned);
  put("impel_batches_total", "Runs of the model.", batches);
  put("impel_batch_samples_total", "Samples in those runs.", samples);
  put("impel_prompt_tokens_total", "Tokens that were read in order to write.", prompt_tokens);
  put("impel_generated_tokens_total", "Tokens that were written.", generated_tokens);
  put("process_resident_memory_bytes", "Resident memory.", resident_bytes());

  const std::lock_guard lock(mutex_);
  declare("impel_requests_total", "counter", "Requests that were answered.");
  for (const auto& [name, route] : routes_) {
    for (const auto& [status, count] : route.by_status) {
      text += fmt::format("impel_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", name, status,
                          count);
    }
  }
  declare("impel_request_seconds", "histogram", "Time until the answer's first byte.");
  for (const auto& [name, route] : routes_) {
    const auto bucket = [&, &label = name](const auto& bound, int64_t count) {
      text += fmt::format("impel_request_seconds_bucket{{route=\"{}\",le=\"{}\"}} {}\n", label,
                          bound, count);
    };
    for (size_t i = 0; i < kBounds.size(); ++i) bucket(kBounds[i], route.within[i]);
    bucket("+Inf", route.count);
    text += fmt::format(
        "impel_request_seconds_sum{{route=\"{0}\"}} "
        "{1}\nimpel_request_seconds_count{{route=\"{0}\"}} {2}\n",
        name, route.seconds, route.count);
  }
  return text;
}

}  // namespace impel::serve
