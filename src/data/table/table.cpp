#include "data/table/table.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "base/fail.h"
#include "base/format.h"
#include "base/spelling.h"
#include "data/table/cells.h"
#include "text/field.h"

namespace impel::data {
namespace {

constexpr size_t kRowsToJudgeBy = 1000;
constexpr size_t kLongestName = 48;

using Rows = std::span<const Row>;

bool is_empty(std::string_view cell) { return trimmed(cell).empty(); }

bool has_space(std::string_view cell) { return trimmed(cell).find(' ') != std::string_view::npos; }

std::vector<std::string_view> values_in(Rows rows, size_t column) {
  std::vector<std::string_view> values;
  for (const Row& row : rows.first(std::min(rows.size(), kRowsToJudgeBy))) {
    if (column < row.cells.size() && !is_missing(row.cells[column])) {
      values.push_back(row.cells[column]);
    }
  }
  return values;
}

bool recurs(std::string_view cell, const std::vector<std::string_view>& below) {
  return std::ranges::count(below, folded(cell), folded) > 0;
}

// A word over numbers, or over a few values that recur.
bool stands_out(std::string_view cell, const std::vector<std::string_view>& below) {
  if (below.empty() || is_missing(cell) || to_number(cell)) return false;
  if (std::ranges::all_of(below, [](auto value) { return to_number(value).has_value(); })) {
    return true;
  }
  std::set<std::string> distinct;
  for (const std::string_view value : below) distinct.insert(folded(value));
  return 4 * distinct.size() <= below.size() && !distinct.contains(folded(cell));
}

// Of the first of `rows`.
bool is_header(Rows rows, std::span<const std::string> known) {
  const std::vector<std::string_view>& cells = rows.front().cells;
  bool is_named = false;
  bool differs = false;
  bool has_text = false;
  bool heads_sentences = true;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::vector<std::string_view> below = values_in(rows.subspan(1), i);
    // A survey's questions are long, but so are texts.
    const bool is_unlike = stands_out(cells[i], below);
    has_text = has_text || (cells[i].size() > kLongestName && !is_unlike);
    const bool is_known = std::ranges::count(known, column_key(cells[i]), column_key) > 0;
    is_named = is_named || (is_known && !to_number(cells[i]) && !recurs(cells[i], below));
    differs = differs || is_unlike;
    heads_sentences = heads_sentences && !has_space(cells[i]) && !below.empty() &&
                      10 * std::ranges::count_if(below, has_space) >= 9 * std::ssize(below);
  }
  return is_named || (cells.size() > 1 && !has_text && (differs || heads_sentences));
}

// Names for groups of columns leave most cells empty, and have the header below them.
bool groups_columns(Rows rows) {
  const std::vector<std::string_view>& cells = rows.front().cells;
  return 2 * std::ranges::count_if(cells, is_empty) >= std::ssize(cells) &&
         std::ranges::none_of(rows[1].cells,
                              [](auto cell) { return to_number(cell).has_value(); }) &&
         is_header(rows.subspan(1), {});
}

// A title fills one cell. A spreadsheet pads it to the table's width, as it would a row that lacks
// its other values, so then only a header below it tells.
size_t count_titles(Rows rows, size_t width, std::span<const std::string> known) {
  const auto fills_one = [](const Row& row) {
    return std::ranges::count_if(row.cells, std::not_fn(is_empty)) == 1;
  };
  if (width == 1) return 0;
  constexpr size_t kMostTitles = 10;
  for (size_t first = 0; first + 1 < rows.size() && first <= kMostTitles; ++first) {
    if (rows[first].cells.size() != width || fills_one(rows[first])) continue;
    if (groups_columns(rows.subspan(first))) continue;
    if (is_header(rows.subspan(first), known)) return first;
    break;
  }
  size_t titles = 0;
  while (titles + 1 < rows.size() && rows[titles].cells.size() == 1) ++titles;
  return titles;
}

void fit_to_header(Table& table, std::span<const std::string> known) {
  std::vector<Row>& rows = table.rows;
  size_t width = usual_width(rows);
  // Otherwise it is the rows that are wrong, such as by commas in texts that are not quoted.
  const auto names_a_column = [&](std::string_view cell) {
    return std::ranges::count(known, column_key(cell), column_key) > 0;
  };
  if (std::ranges::count_if(rows.front().cells, names_a_column) > 1) width = rows[0].cells.size();

  size_t titles = count_titles(rows, width, known);
  // A name alone, over no header, is that of the only column.
  if (titles > 0 && rows[0].cells.size() == 1 && names_a_column(rows[0].cells[0]) &&
      !is_header(Rows(rows).subspan(titles), known)) {
    split_rows(table, true);
    width = 1;
    titles = 0;
  }
  rows.erase(rows.begin(), rows.begin() + static_cast<ptrdiff_t>(titles));
  check_room(table, rows.size(), width);
  for (Row& row : rows) {
    while (row.cells.size() > width && is_empty(row.cells.back())) row.cells.pop_back();
    if (row.cells.size() > width) {
      fail(
          "{}: has {} cells, but the table has {} columns. Put quotes around a text that holds "
          "the separator.",
          table.place_of(row), row.cells.size(), width);
    }
    row.cells.resize(width);
  }
  table.has_header = is_header(rows, known);
  for (size_t i = 0; i < width; ++i) {
    const std::string_view name = table.has_header ? trimmed(rows.front().cells[i]) : "";
    table.columns.push_back(name.empty() ? std::to_string(i + 1) : std::string(name));
  }
  if (table.has_header) rows.erase(rows.begin());
}

}  // namespace

void check_room(const Table& table, size_t rows, size_t width) {
  constexpr size_t kFreeCells = 1 << 24;
  if (rows * width > kFreeCells + 2 * table.file->text().size()) {
    fail("{}: has {} columns, but its {} rows leave nearly all of them out", table.file->name(),
         width, rows);
  }
}

std::string column_key(std::string_view name) {
  std::string key = normalized(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return key;
}

std::optional<size_t> Table::find(std::string_view column) const {
  const std::string key = column_key(column);
  if (std::ranges::count(columns, key, column_key) > 1) {
    fail("{}: several columns are named {}", file->name(), text::quote(column));
  }
  const auto named = std::ranges::find(columns, key, column_key);
  if (named != columns.end()) return named - columns.begin();
  for (size_t i = 0; i < columns.size(); ++i) {
    if (key == std::to_string(i + 1)) return i;
  }
  return std::nullopt;
}

size_t Table::column(std::string_view name) const {
  if (const std::optional<size_t> found = find(name)) return *found;
  std::vector<std::string> keys(columns.size());
  std::ranges::transform(columns, keys.begin(), column_key);
  if (const auto nearest = nearest_spelling(column_key(name), keys); nearest && has_header) {
    fail("{}: has no column {}. Did you mean '{}'?", file->name(), text::quote(name),
         columns[*nearest]);
  }
  fail("{}: has no column {}, only {}", file->name(), text::quote(name), first_few(columns, 12));
}

std::string Table::place_of(const Row& row) const {
  return fmt::format("{}, {} {}", file->name(), unit, row.line);
}

std::string Table::place_of(const Row& row, size_t column) const {
  return fmt::format("{}, column '{}'", place_of(row), columns[column]);
}

bool is_named_as_table(const Path& path) {
  constexpr std::array kExtensions{"csv", "tsv", "tab", "jsonl", "ndjson", "json"};
  return std::ranges::count(kExtensions, extension_of(path)) > 0;
}

Table read_table(const Path& path, std::span<const std::string> known) {
  const bool is_json = extension_of(path).find("json") != std::string::npos;
  return read_table(std::make_unique<TextFile>(path), is_json, known);
}

Table read_table(std::unique_ptr<const TextFile> file, bool is_json,
                 std::span<const std::string> known) {
  Table table{std::move(file)};
  if (is_json) {
    read_json_lines(table);
  } else {
    split_rows(table);
    if (!table.rows.empty()) fit_to_header(table, known);
  }
  if (table.rows.empty() || table.columns.empty())
    fail("{}: has no rows of data", table.file->name());
  return table;
}

}  // namespace impel::data
