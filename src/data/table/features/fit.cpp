// Which columns a model learns from, and how each is scaled.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "base/fail.h"
#include "base/format.h"
#include "data/table/features/encoding.h"

namespace impel::data {
namespace {

// Of one column. Rarer ones are encoded as those never seen are, which so are learnt too.
constexpr size_t kMostCategories = 512;
// A normal distribution has 3, and an exponential one 9.
constexpr double kKurtosisOfLongTails = 6;
// A year, a week and a day.
constexpr std::array kPeriods{365.2425, 7.0, 1.0};

enum class Fate : uint8_t { Kept, Identifier, Constant };

double kurtosis_of(Field field, std::span<const double> values) {
  fit_scale(field, values);
  double total = 0;
  for (const double value : values) total += std::pow(field.standardized(value), 4);
  return total / static_cast<double>(values.size());
}

// Well below the usual size, so that ratios of amounts become differences.
double knee_for(std::vector<double> values) {
  std::erase(values, 0.0);
  for (double& value : values) value = std::abs(value);
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return std::max(*middle / 4, 1e-100);
}

void fit_number(Field& field, const std::vector<double>& values) {
  const double plain = kurtosis_of(field, values);
  if (plain > kKurtosisOfLongTails) {
    field.knee = knee_for(values);
    if (2 * kurtosis_of(field, values) > plain) field.knee = 0;
  }
  fit_scale(field, values);
}

// A cycle is of use if the dates go all round it, and are not all at one point of it.
void fit_date(Field& field, const std::vector<double>& sorted) {
  fit_scale(field, sorted);
  for (const double days : kPeriods) {
    const double period = days * kSecondsInDay;
    const auto is_in_step = [&](double value) { return std::fmod(value - sorted[0], period) == 0; };
    if (sorted.back() - sorted[0] >= 0.75 * period && !std::ranges::all_of(sorted, is_in_step)) {
      field.periods.push_back(days);
    }
  }
}

Fate fit_categories(Field& field, const Table& table, size_t column,
                    std::span<const int64_t> rows) {
  std::map<std::string, size_t> counts;
  size_t filled = 0;
  for (const int64_t row : rows) {
    const std::string_view cell = table.rows[row].cells[column];
    if (is_missing(cell)) continue;
    ++counts[category_key(cell)];
    ++filled;
  }
  field.flags_missing = filled < rows.size();
  if (counts.empty() || (counts.size() == 1 && !field.flags_missing)) return Fate::Constant;
  if (10 * counts.size() > 9 * filled) return Fate::Identifier;
  for (const auto& [key, count] : counts) {
    if (count > 1) field.categories.push_back(key);
  }
  std::ranges::stable_sort(field.categories, std::greater(),
                           [&](const std::string& key) { return counts[key]; });
  field.categories.resize(std::min(field.categories.size(), kMostCategories));
  return Fate::Kept;
}

// Such a column's numbers are names, which say nothing by their size.
bool is_named_as_code(const std::string& name) {
  constexpr std::array kCodes{"id", "uuid", "code", "zip", "zipcode", "postcode", "sku", "phone"};
  const std::vector<std::string> words = words_of(name);
  return !words.empty() && (words[0] == "id" || std::ranges::count(kCodes, words.back()) > 0);
}

// Of whole numbers, which are sorted.
bool numbers_the_rows(const std::string& name, const std::vector<double>& values) {
  if (std::ranges::adjacent_find(values) != values.end()) return false;
  constexpr std::array kNames{"index", "idx", "row", "no", "nr", "number", "key", "serial", "#"};
  const std::string key = column_key(name);
  const std::vector<std::string> words = words_of(name);
  if (!words.empty() && std::ranges::count(kNames, words.back()) > 0) return true;
  if (key.ends_with("id") && key != "bid" && !key.ends_with("paid")) return true;
  // A run, less the rows that are held out, unless it is one of years or other times.
  for (const char* time : {"age", "time", "hour", "day", "week", "month", "year"}) {
    if (std::ranges::count(words, time) > 0) return false;
  }
  constexpr size_t kShortestRun = 16;
  return values.size() >= kShortestRun && (values[0] < 1700 || values.back() > 2200) &&
         values.back() - values[0] < 1.5 * static_cast<double>(values.size());
}

class Fitter {
 public:
  Fitter(const Table& table, std::span<const int64_t> rows)
      : table_(table), rows_(rows), reader_(table) {}

  std::pair<Field, Fate> fit(size_t column, bool is_category) {
    Field field = reader_.recognize(column, rows_);
    const bool is_number = field.kind == Field::Kind::Number;
    if (is_category || field.kind == Field::Kind::Category ||
        (is_number && is_named_as_code(field.name))) {
      field = {field.name, Field::Kind::Category};
      const Fate fate = fit_categories(field, table_, column, rows_);
      return {field, fate};
    }
    const std::vector<double> values = sorted_values(column, field);
    field.flags_missing = values.size() < rows_.size();
    field.notation = reader_.notation(column, field.kind);
    if (values.front() == values.back()) {
      field.mean = values.front();
      field.deviation = std::max(std::abs(field.mean), 1.0);
      return {field, field.flags_missing ? Fate::Kept : Fate::Constant};
    }
    (is_number ? fit_number : fit_date)(field, values);
    // A table's only input is no identifier, however it looks.
    const bool identifies =
        is_number && table_.columns.size() > 2 &&
        std::ranges::all_of(values, [](double value) { return value == std::floor(value); }) &&
        numbers_the_rows(field.name, values);
    return {field, identifies ? Fate::Identifier : Fate::Kept};
  }

 private:
  std::vector<double> sorted_values(size_t column, const Field& field) {
    const std::vector<double> all = reader_.values(column, field);
    std::vector<double> values;
    for (const int64_t row : rows_) {
      if (!std::isnan(all[row])) values.push_back(all[row]);
    }
    std::ranges::sort(values);
    return values;
  }

  const Table& table_;
  std::span<const int64_t> rows_;
  FieldReader reader_;
};

// Nearly all of them are then from 2000 to 2036, as a spreadsheet counts days.
bool may_be_dates(const Field& field) {
  return field.kind == Field::Kind::Number && field.unit.empty() && field.knee == 0 &&
         field.mean - 2 * field.deviation > 36'526 && field.mean + 2 * field.deviation < 50'000;
}

void note_columns(const Notify& notify, std::string_view what,
                  const std::vector<std::string>& names) {
  if (notify && !names.empty()) notify(fmt::format("{}: {}", what, first_few(names, 20)));
}

}  // namespace

void fit_scale(Field& field, std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  field.mean = 0;
  field.deviation = 1;
  double total = 0;
  for (const double value : values) total += field.standardized(value);
  field.mean = total / count;
  double squares = 0;
  for (const double value : values) squares += std::pow(field.standardized(value), 2);
  if (squares / count > 0) field.deviation = std::sqrt(squares / count);
}

std::vector<Field> fit_inputs(const Table& table, size_t target, std::span<const int64_t> rows,
                              const TableOptions& options) {
  std::set<size_t> categories;
  for (const std::string& name : options.categories) categories.insert(table.column(name));
  Fitter fitter(table, rows);
  std::vector<Field> fields;
  std::map<Field::Kind, std::vector<std::string>> kept;
  std::map<Fate, std::vector<std::string>> dropped;
  std::vector<std::string> doubtful;
  for (size_t column = 0; column < table.columns.size(); ++column) {
    if (column == target) continue;
    auto [field, fate] = fitter.fit(column, categories.contains(column));
    (fate == Fate::Kept ? kept[field.kind] : dropped[fate]).push_back(field.name);
    if (fate != Fate::Kept) continue;
    if (may_be_dates(field)) doubtful.push_back(field.name);
    fields.push_back(std::move(field));
  }
  note_columns(options.on_notice, "numbers", kept[Field::Kind::Number]);
  note_columns(options.on_notice,
               "if these numbers are a spreadsheet's dates, put 'date' in their names", doubtful);
  note_columns(options.on_notice, "dates", kept[Field::Kind::Date]);
  note_columns(options.on_notice, "categories", kept[Field::Kind::Category]);
  note_columns(options.on_notice,
               "dropped as identifiers or free text, which differ in nearly every row",
               dropped[Fate::Identifier]);
  note_columns(options.on_notice, "dropped as empty or the same in every row",
               dropped[Fate::Constant]);
  if (fields.empty()) {
    fail("{}: has nothing to learn '{}' from, as no other column has values that vary and recur",
         table.file->name(), table.columns[target]);
  }
  std::ranges::sort(fields, {}, [](const Field& field) { return column_key(field.name); });
  return fields;
}

}  // namespace impel::data
