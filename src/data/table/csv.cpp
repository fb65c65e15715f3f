#include "data/table/csv.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/table/cells.h"
#include "data/table/text_file.h"

namespace impel::data {
namespace {

// A spreadsheet would run what starts like a formula, unless an apostrophe comes first.
std::string csv_cell(std::string_view cell) {
  const std::string_view start = trimmed(cell).substr(0, 1);
  const bool is_formula =
      start.find_first_of("=+-@") == 0 && !is_missing(cell) && !read_number(cell).is_valid();
  std::string text = is_formula ? "'" : "";
  for (const char letter : cell) text.append(letter == '"' ? 2 : 1, letter);
  return cell.find_first_of(",;\t\"\r\n") == std::string_view::npos ? text : '"' + text + '"';
}

}  // namespace

std::string csv_line(std::vector<std::string> cells) {
  std::ranges::transform(cells, cells.begin(), csv_cell);
  return fmt::format("{}\n", fmt::join(cells, ","));
}

}  // namespace impel::data
