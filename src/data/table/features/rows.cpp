// From a table's rows to samples.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "data/table/features/encoding.h"
#include "text/field.h"

namespace impel::data {
namespace {

// In deviations. It keeps a wild value from overflowing the model.
constexpr double kFurthest = 1000;

class EncodedRows final : public Dataset {
 public:
  EncodedRows(const Table& table, TableEncoder encoder, std::vector<double> values,
              std::vector<double> answers)
      : encoder_(std::move(encoder)),
        encoding_(TableEncoding::of(encoder_)),
        values_(std::move(values)),
        answers_(std::move(answers)),
        place_(fmt::format("{}, {}", table.file->name(), table.unit)) {
    for (const Row& row : table.rows) lines_.push_back(row.line);
  }

  [[nodiscard]] std::string locate(int /*field*/, int64_t sample) const override {
    return fmt::format("{} {}", place_, lines_[sample]);
  }

  [[nodiscard]] int64_t size() const override {
    return std::ssize(values_) / std::ssize(encoding_.inputs);
  }

  [[nodiscard]] std::vector<TensorType> fields() const override {
    const TensorType inputs{DType::F32, {encoder_.features()}};
    if (answers_.empty()) return {inputs};
    return {inputs,
            encoding_.classifies() ? TensorType{DType::I64, {}} : TensorType{DType::F32, {1}}};
  }

  void read(std::span<const int64_t> samples,
            std::span<const std::span<std::byte>> buffers) const override {
    std::ranges::fill(buffers[0], std::byte{});
    auto* numbers = reinterpret_cast<float*>(buffers[0].data());
    for (size_t i = 0; i < samples.size(); ++i) {
      const double* value = &values_[samples[i] * encoding_.inputs.size()];
      for (const Field& field : encoding_.inputs) {
        field.encode(*value++, {numbers, static_cast<size_t>(field.width())});
        numbers += field.width();
      }
      if (answers_.empty()) continue;
      const double answer = answers_[samples[i]];
      if (encoding_.classifies()) {
        reinterpret_cast<int64_t*>(buffers[1].data())[i] = static_cast<int64_t>(answer);
      } else {
        reinterpret_cast<float*>(buffers[1].data())[i] =
            static_cast<float>(encoding_.target.standardized(answer));
      }
    }
  }

 private:
  TableEncoder encoder_;
  const TableEncoding& encoding_;
  std::vector<double> values_;  // [rows, inputs]
  std::vector<double> answers_;
  std::string place_;
  std::vector<int64_t> lines_;
};

// Any of its cells may be the one that is left out, which would shift those after it.
void check_row_widths(const Table& table) {
  size_t used = 0;
  for (const Row& row : table.rows) {
    for (size_t i = used; i < row.cells.size(); ++i) {
      if (!trimmed(row.cells[i]).empty()) used = i + 1;
    }
  }
  const auto is_there = [](std::string_view cell) { return cell.data() != nullptr; };
  for (const Row& row : table.rows) {
    if (is_there(row.cells[used - 1])) continue;
    fail(
        "{}: has only {} of the {} columns. Remove it, or give it a separator for each empty cell.",
        table.place_of(row), std::ranges::count_if(row.cells, is_there), used);
  }
}

// A spreadsheet's last row would be taken for one more sample.
void check_last_row(const Table& table) {
  const Row& last = table.rows.back();
  const auto first = std::ranges::find_if_not(last.cells, is_missing);
  if (first == last.cells.end() || table.rows.size() == 1 || !names_a_total(*first)) return;
  const auto has_it = [&](const Row& row) {
    return row.cells[first - last.cells.begin()] == *first;
  };
  if (std::ranges::count_if(table.rows, has_it) > 1) return;
  fail("{}: looks like a row of totals. Remove it.", table.place_of(last));
}

Table checked_rows(Table table) {
  if (table.separator != '\0') check_row_widths(table);
  check_last_row(table);
  return table;
}

std::vector<std::string> names_in(const TableEncoding& encoding) {
  std::vector names{encoding.target.name};
  for (const Field& field : encoding.inputs) names.push_back(field.name);
  return names;
}

size_t column_for(const Table& table, const TableEncoding& encoding, const Field& field) {
  if (encoding.columns == 0 || std::ssize(table.columns) == encoding.columns) {
    return table.column(field.name);
  }
  if (std::ssize(table.columns) != encoding.columns - 1) {
    fail("{}: has {} columns, but the model's table had {} and no header", table.file->name(),
         table.columns.size(), encoding.columns);
  }
  // It lacks the target.
  const double number = to_number(field.name).value_or(0);
  return table.column(
      fmt::format("{}", number - (number > to_number(encoding.target.name) ? 1 : 0)));
}

}  // namespace

int64_t Field::width() const {
  const int64_t own = kind == Kind::Category ? std::ssize(categories) : 1 + 2 * std::ssize(periods);
  return own + (flags_missing ? 1 : 0);
}

double Field::standardized(double value) const {
  return ((knee > 0 ? std::asinh(value / knee) : value) - mean) / deviation;
}

void Field::encode(double value, std::span<float> numbers) const {
  if (std::isnan(value)) {
    if (flags_missing) numbers.back() = 1;
  } else if (kind == Kind::Category) {
    if (value >= 0) numbers[static_cast<size_t>(value)] = 1;
  } else {
    numbers[0] = static_cast<float>(std::clamp(standardized(value), -kFurthest, kFurthest));
    for (size_t i = 0; i < periods.size(); ++i) {
      const double turns = std::fmod(value / kSecondsInDay, periods[i]) / periods[i];
      numbers[1 + 2 * i] = static_cast<float>(std::sin(2 * std::numbers::pi * turns));
      numbers[2 + 2 * i] = static_cast<float>(std::cos(2 * std::numbers::pi * turns));
    }
  }
}

Table open_table(const Path& path, std::span<const std::string> known) {
  return checked_rows(read_table(path, known));
}

Table open_table(const Path& path, const TableEncoding& encoding) {
  return open_table(path, names_in(encoding));
}

Table open_table(std::unique_ptr<const TextFile> file, bool is_json,
                 const TableEncoding& encoding) {
  return checked_rows(read_table(std::move(file), is_json, names_in(encoding)));
}

DatasetPtr encode_rows(const Table& table, const TableEncoder& encoder, std::vector<double> answers,
                       const Notify& notify) {
  const TableEncoding& encoding = TableEncoding::of(encoder);
  const size_t width = encoding.inputs.size();
  FieldReader reader(table);
  std::vector<double> values(table.rows.size() * width);
  for (size_t i = 0; i < width; ++i) {
    const Field& field = encoding.inputs[i];
    const size_t column = column_for(table, encoding, field);
    const std::vector<double> own = reader.values(column, field);
    for (size_t row = 0; row < own.size(); ++row) values[row * width + i] = own[row];

    const auto unseen = std::ranges::find(own, -1);
    if (!notify || field.kind != Field::Kind::Category || unseen == own.end()) continue;
    const Row& row = table.rows[unseen - own.begin()];
    notify(
        fmt::format("{}: {} was unseen or rare in training. {} of {} rows have such a value, which "
                    "counts as none of the categories.",
                    table.place_of(row, column), text::quote(row.cells[column]),
                    std::ranges::count(own, -1), own.size()));
  }
  return std::make_shared<EncodedRows>(table, encoder, std::move(values), std::move(answers));
}

}  // namespace impel::data
