// TensorBoard's event files: protocol buffers, each framed by its length and two checksums.
#pragma once
#include <cstdint>
#include <map>
#include <string>

namespace impel::events {

/// What a file starts with. Times are Unix seconds.
[[nodiscard]] std::string opening(double time);

[[nodiscard]] std::string scalars(double time, int64_t step,
                                  const std::map<std::string, double>& by_tag);

}  // namespace impel::events
