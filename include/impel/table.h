// Tables as data sets, for any model that takes a vector. Link `impel::language`; docs/tables.md
// has the rules.
#pragma once
#include <filesystem>
#include <string_view>

#include "impel/dataset.h"
#include "impel/notify.h"

namespace impel {

namespace detail {
struct TableEncoding;
}

/// Turns rows into numbers, in the way that was fitted to the training rows. It finds columns by
/// name. For a cell that it cannot read, it throws `Error`, naming the line and the column.
class TableEncoder {
 public:
  /// How many numbers a row becomes.
  [[nodiscard]] int64_t features() const;
  [[nodiscard]] const std::string& target() const;
  /// The classes' names. There are none if the target is a number.
  [[nodiscard]] const std::vector<std::string>& labels() const;
  /// From a model's output, which is standardised, to the target's own units.
  [[nodiscard]] double value_of(double output) const;

  /// f32 [rows, features]. The table need not have the target.
  [[nodiscard]] Tensor read_inputs(const std::filesystem::path& path,
                                   const Notify& on_notice = {}) const;
  /// The rows that have a target, as f32 [features] and either an i64 class or f32 [1].
  [[nodiscard]] DatasetPtr read_samples(const std::filesystem::path& path,
                                        const Notify& on_notice = {}) const;

  /// The same, for tables whose target has another name.
  [[nodiscard]] TableEncoder with_target(std::string_view column) const;

  [[nodiscard]] std::string to_json() const;
  /// Throws `Error`, beginning with `source`, unless `json` is what `to_json` gives.
  [[nodiscard]] static TableEncoder from_json(std::string_view json, std::string_view source);

  /// Splits other training data as `load_table` does, and fits nothing.
  [[nodiscard]] Split read_split(const std::filesystem::path& path, uint64_t seed,
                                 const Notify& on_notice = {}) const;

 private:
  friend struct detail::TableEncoding;
  explicit TableEncoder(std::shared_ptr<const detail::TableEncoding> encoding)
      : encoding_(std::move(encoding)) {}

  std::shared_ptr<const detail::TableEncoding> encoding_;
};

struct TableOptions {
  /// By name, or by number from 1. By default the column named target, label, class or y.
  std::string target;
  std::optional<bool> classify;  ///< Or regress. By default the target's values tell.
  /// The classes' names, in order. A target that has numbers from 0 counts them off.
  std::vector<std::string> labels;
  /// Columns to read as categories, whatever they look like.
  std::vector<std::string> categories;
  /// A table to validate on. By default a fifth of the rows is held out, of each class.
  std::filesystem::path validation;
  uint64_t seed = 0;  ///< Of that fifth.
  Notify on_notice;
};

struct TableData {
  TableEncoder encoder;
  Split split;
};

/// Reads CSV, TSV or JSON Lines, and fits an encoder to the training rows alone.
/// Throws `Error` if there is nothing to learn, or nothing to learn it from.
[[nodiscard]] TableData load_table(const std::filesystem::path& path, const TableOptions& options);

}  // namespace impel
