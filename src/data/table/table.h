// CSV, TSV and JSON Lines, as spreadsheets and scripts really save them.
#pragma once
#include <deque>
#include <memory>

#include "data/table/text_file.h"

namespace impel::data {

struct Row {
  int64_t line = 0;
  /// One for each column. One that is missing, rather than empty, has no data.
  std::vector<std::string_view> cells;
};

struct Table {
  std::unique_ptr<const TextFile> file;
  std::deque<std::string> decoded;   ///< The cells that are not in the file as they stand.
  std::vector<std::string> columns;  ///< With no header, "1", "2" and so on.
  std::vector<Row> rows;             ///< At least one. Empty ones are left out.
  std::string_view unit = "line";    ///< What a row's number counts.
  char separator = '\0';             ///< None for JSON, and for a single column.
  bool has_header = true;

  /// By its name, in any case, or by its number from 1.
  [[nodiscard]] std::optional<size_t> find(std::string_view column) const;
  /// Throws `Error`, naming the nearest or else listing the columns, if there is none.
  [[nodiscard]] size_t column(std::string_view name) const;
  /// "reviews.csv, line 12".
  [[nodiscard]] std::string place_of(const Row& row) const;
  /// "orders.csv, line 12, column 'price'".
  [[nodiscard]] std::string place_of(const Row& row, size_t column) const;
};

[[nodiscard]] bool is_named_as_table(const Path& path);

/// A row that holds one of `known` names is taken for the header, as is one that is unlike the
/// rest. A list or an object in JSON Lines stays JSON. Throws `Error`, naming the line, for damage.
[[nodiscard]] Table read_table(const Path& path, std::span<const std::string> known);
[[nodiscard]] Table read_table(std::unique_ptr<const TextFile> file, bool is_json,
                               std::span<const std::string> known);

/// The form in which columns' names are compared.
[[nodiscard]] std::string column_key(std::string_view name);

// These read `table.file`.

/// Every row that is not empty, with as many cells as it has, and no columns yet.
void split_rows(Table& table, bool has_one_column = false);
void read_json_lines(Table& table);

/// Throws `Error` if its rows, once they are `width` cells wide, would dwarf the file.
void check_room(const Table& table, size_t rows, size_t width);

/// The most usual number of cells.
[[nodiscard]] size_t usual_width(std::span<const Row> rows);

}  // namespace impel::data
