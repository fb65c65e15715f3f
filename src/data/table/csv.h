#pragma once
#include <string>
#include <vector>

namespace impel::data {

/// With its line feed. No cell runs as a formula when a spreadsheet opens it.
[[nodiscard]] std::string csv_line(std::vector<std::string> cells);

}  // namespace impel::data
