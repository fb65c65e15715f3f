// What a `TableEncoder` has fitted, and the steps that fit and apply it.
#pragma once
#include <map>

#include "data/table/cells.h"
#include "data/table/table.h"
#include "impel/table.h"

namespace impel::data {

/// How one column becomes numbers.
struct Field {
  enum class Kind : uint8_t { Number, Date, Category };

  std::string name;
  Kind kind = Kind::Number;
  std::string unit;
  Notation notation = Notation::Unknown;  ///< The training table's, for one that does not show it.
  /// If not 0, long tails are drawn in by asinh(x / knee) before x is standardised.
  double knee = 0;
  double mean = 0;
  double deviation = 1;
  std::vector<double> periods;          ///< Of a date, in days. Each gives a sine and a cosine.
  std::vector<std::string> categories;  ///< Their keys, or for a target the labels.
  bool flags_missing = false;

  [[nodiscard]] int64_t width() const;
  [[nodiscard]] double standardized(double value) const;
  /// Fills `width()` numbers, which are zero, from a value as `FieldReader` gives it.
  void encode(double value, std::span<float> numbers) const;
};

}  // namespace impel::data

struct impel::detail::TableEncoding {
  std::vector<data::Field>
      inputs;  ///< By name, so that the order of the columns makes no difference.
  data::Field target;
  int64_t columns = 0;  ///< Of a training table that had no header, and else 0.

  [[nodiscard]] bool classifies() const { return target.kind == data::Field::Kind::Category; }

  [[nodiscard]] static const TableEncoding& of(const TableEncoder& encoder) {
    return *encoder.encoding_;
  }
  [[nodiscard]] TableEncoder wrapped() &&;
};

namespace impel::data {

using detail::TableEncoding;

// In values.cpp.

/// Reads a table's columns, and settles what one cell leaves open from the others.
class FieldReader {
 public:
  explicit FieldReader(const Table& table) : table_(table) {}

  /// The name, the kind and the unit that the cells in `rows` show. A few that are unlike the rest
  /// are taken for mistakes, which `values` then names.
  [[nodiscard]] Field recognize(size_t column, std::span<const int64_t> rows) const;

  /// For each row: a number, a date's seconds, or a category's place, which is -1 if it is unknown.
  /// NaN if it is missing. Throws `Error` for a cell that is of another kind, or is ambiguous.
  [[nodiscard]] std::vector<double> values(size_t column, const Field& field);

  /// What the column shows, or else the table.
  [[nodiscard]] Notation notation(size_t column, Field::Kind kind);

 private:
  [[nodiscard]] double settle(const Row& row, size_t column, const Field& field,
                              const Reading& reading);

  const Table& table_;
  std::map<std::pair<size_t, Field::Kind>, Notation> notations_;
};

/// The words of a column's name, without case.
[[nodiscard]] std::vector<std::string> words_of(std::string_view name);

// In fit.cpp.

/// From the training `rows` of every column but the `target`.
[[nodiscard]] std::vector<Field> fit_inputs(const Table& table, size_t target,
                                            std::span<const int64_t> rows,
                                            const TableOptions& options);

/// The mean and the deviation of `values`, none of which is missing.
void fit_scale(Field& field, std::span<const double> values);

// In target.cpp.

/// Removes the rows that have no target. Whatever is among `labels` is one.
void drop_unanswered(Table& table, size_t column, const std::vector<std::string>& labels,
                     const Notify& notify);

/// All but a number's scale. Throws `Error` if there is only one class.
[[nodiscard]] Field recognize_target(const Table& table, size_t column,
                                     const TableOptions& options);

/// Each row's class, or its number.
[[nodiscard]] std::vector<double> read_answers(const Table& table, size_t column,
                                               const Field& target);

// In rows.cpp.

/// As `read_table`. Throws `Error` for a row that is cut short, and for a row of totals.
[[nodiscard]] Table open_table(const Path& path, std::span<const std::string> known);
[[nodiscard]] Table open_table(const Path& path, const TableEncoding& encoding);
[[nodiscard]] Table open_table(std::unique_ptr<const TextFile> file, bool is_json,
                               const TableEncoding& encoding);

/// Samples of the rows' features, and of `answers` too unless there are none. A row is held as one
/// number for each column, and is encoded as it is read.
[[nodiscard]] DatasetPtr encode_rows(const Table& table, const TableEncoder& encoder,
                                     std::vector<double> answers, const Notify& notify);

}  // namespace impel::data
