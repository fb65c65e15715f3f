// Options whose values have units.
#pragma once
#include "arguments.h"

namespace impel::cli {

/// The bytes in "12GiB", "1.5 GB", "800M" or "512".
[[nodiscard]] int64_t parse_size(const char* option, const std::string& text);

/// --memory.
void add_memory(Arguments& arguments, std::optional<int64_t>& bytes);

/// The seconds in "90s", "45m", "2.5h" or "3d".
[[nodiscard]] double parse_duration(const char* option, const std::string& text);

/// "850 J", or from a watt-hour on "12.3 Wh" and "4.1 kWh".
[[nodiscard]] std::string format_energy(double joules);

}  // namespace impel::cli
