// The column that is learnt. Its classes follow the rules for the labels of texts.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "base/fail.h"
#include "data/table/features/encoding.h"
#include "data/text/labels.h"

namespace impel::data {
namespace {

// More whole numbers than this are amounts, unless the column's name says otherwise.
constexpr size_t kMostNumberedLabels = 20;

// Each row has its label as `labels` spell it, or else as the column most often does.
Corpus labels_in(const Table& table, size_t column, const std::vector<std::string>& labels) {
  std::map<std::string_view, int64_t> counts;
  for (const Row& row : table.rows) ++counts[trimmed(row.cells[column])];
  std::map<std::string, std::pair<int64_t, std::string_view>> usual;
  for (const std::string& label : labels) usual[category_key(label)] = {INT64_MAX, label};
  for (const auto& [spelling, count] : counts) {
    auto& best = usual[category_key(spelling)];
    if (count > best.first) best = {count, spelling};
  }
  Corpus corpus{.name = table.file->name(), .target = {table.columns[column]}, .unit = table.unit};
  for (const Row& row : table.rows) {
    const std::string_view label = usual[category_key(row.cells[column])].second;
    corpus.examples.push_back({.line = row.line, .labels = {std::string(label)}});
  }
  return corpus;
}

bool are_classes(const std::string& name, const std::vector<double>& values) {
  const std::set<double> distinct(values.begin(), values.end());
  if (std::ranges::any_of(distinct, [](double value) { return value != std::floor(value); })) {
    return false;
  }
  constexpr std::array kNames{"label", "class", "category", "id"};
  const std::vector<std::string> words = words_of(name);
  if (!words.empty() && std::ranges::count(kNames, words.back()) > 0) return true;
  return distinct.size() <= std::clamp<size_t>(values.size() / 4, 2, kMostNumberedLabels);
}

}  // namespace

void drop_unanswered(Table& table, size_t column, const std::vector<std::string>& labels,
                     const Notify& notify) {
  std::set<std::string> named;
  for (const std::string& label : labels) named.insert(category_key(label));
  // Among words, "None" is a class like any other, unless it is rare.
  const auto count = [&](auto holds) {
    return std::ranges::count_if(table.rows,
                                 [&](const Row& row) { return holds(row.cells[column]); });
  };
  if (labels.empty() &&
      20 * count([](auto cell) { return folded(cell) == "none"; }) >= std::ssize(table.rows) &&
      count([](auto cell) { return read_number(cell).is_valid(); }) == 0) {
    named.insert("none");
  }
  const auto lacks_it = [&](const Row& row) {
    return is_missing(row.cells[column]) && !named.contains(category_key(row.cells[column]));
  };
  const auto first = std::ranges::find_if(table.rows, lacks_it);
  if (first == table.rows.end()) return;
  const int64_t line = first->line;
  const size_t dropped = std::erase_if(table.rows, lacks_it);
  if (table.rows.empty()) {
    fail("{}: no row has a value in the column '{}'", table.file->name(), table.columns[column]);
  }
  if (!notify) return;
  notify(fmt::format("{}: passed over {} {} with no '{}', from {} {} on", table.file->name(),
                     dropped, dropped == 1 ? "row" : "rows", table.columns[column], table.unit,
                     line));
}

Field recognize_target(const Table& table, size_t column, const TableOptions& options) {
  if (options.classify == false && !options.labels.empty()) {
    fail("the task regress has no labels or classes");
  }
  if (options.classify != true && options.labels.empty()) {
    std::vector<int64_t> rows(table.rows.size());
    std::iota(rows.begin(), rows.end(), 0);
    FieldReader reader(table);
    Field number = reader.recognize(column, rows);
    if (number.kind == Field::Kind::Number || options.classify == false) {
      number.kind = Field::Kind::Number;
      const std::vector<double> values = reader.values(column, number);
      if (std::ranges::min(values) == std::ranges::max(values)) {
        fail("{}: every '{}' is {}, so there is nothing to learn", table.file->name(), number.name,
             values[0]);
      }
      number.notation = reader.notation(column, number.kind);
      if (options.classify == false || !are_classes(number.name, values)) return number;
    }
  }
  Field target{table.columns[column], Field::Kind::Category};
  const Corpus corpus = labels_in(table, column, options.labels);
  const auto is_first = [&](const Example& each) {
    return each.labels == corpus.examples[0].labels;
  };
  // `find_labels` is what refuses a single class.
  const bool is_named = !options.labels.empty() && !std::ranges::all_of(corpus.examples, is_first);
  target.categories = is_named ? options.labels : find_labels(corpus);
  return target;
}

std::vector<double> read_answers(const Table& table, size_t column, const Field& target) {
  if (target.kind == Field::Kind::Number) return FieldReader(table).values(column, target);
  const Corpus corpus = labels_in(table, column, target.categories);
  const LabelIndex index(target.categories, corpus);
  std::vector<double> classes;
  classes.reserve(corpus.examples.size());
  for (const Example& each : corpus.examples) classes.push_back(index(each.labels[0], each));
  return classes;
}

}  // namespace impel::data
