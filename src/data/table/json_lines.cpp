#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "data/table/table.h"
#include "formats/json.h"

namespace impel::data {
namespace {

constexpr size_t kMostColumns = 4096;

}  // namespace

void read_json_lines(Table& table) {
  std::map<std::string, size_t> places;
  const auto put = [&](Row& row, const std::string& name, const Json& value) {
    const auto [place, is_new] = places.emplace(column_key(name), places.size());
    if (is_new) table.columns.push_back(name);
    if (places.size() > kMostColumns) {
      fail("{}: is past the limit of {} different keys", table.place_of(row), kMostColumns);
    }
    if (value.is_null()) return;
    row.cells.resize(std::max(row.cells.size(), place->second + 1));
    row.cells[place->second] =
        table.decoded.emplace_back(value.is_string() ? value.get<std::string>() : value.dump());
  };

  const auto add = [&](Row row, const Json& object) {
    if (!object.is_object()) fail("{}: is {}, not an object", table.place_of(row), excerpt(object));
    for (const auto& [name, value] : object.items()) {
      // Translation sets keep their languages one level down.
      if (name != "translation" || !value.is_object()) {
        put(row, name, value);
        continue;
      }
      for (const auto& [language, text] : value.items()) put(row, language, text);
    }
    table.rows.push_back(std::move(row));
    check_room(table, table.rows.size(), places.size());
  };

  int64_t number = 0;
  if (const std::string_view all = trimmed(table.file->text()); all.starts_with('[')) {
    table.unit = "item";
    const Json list = parse_json_object(fmt::format(R"({{"": {}}})", all), table.file->name());
    for (const Json& object : list.at("")) add({++number}, object);
  } else {
    for (const std::string_view line : table.file->lines()) {
      const Row row{++number};
      if (!trimmed(line).empty()) add(row, parse_json_object(line, table.place_of(row)));
    }
  }
  for (Row& row : table.rows) row.cells.resize(table.columns.size());
}

}  // namespace impel::data
