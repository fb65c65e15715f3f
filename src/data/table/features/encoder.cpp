#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/format.h"
#include "data/split.h"
#include "data/table/features/encoding.h"

namespace impel {
namespace {

using data::Table;
using data::TableEncoding;

std::vector<std::string> usual_targets() { return {"target", "label", "class", "y"}; }

size_t find_target(const Table& table, const std::string& given) {
  if (!given.empty()) return table.column(given);
  for (const std::string& name : usual_targets()) {
    if (const std::optional<size_t> found = table.find(name)) return *found;
  }
  fail("{}: cannot tell which of the columns {} to learn. Name it with --target.",
       table.file->name(), first_few(table.columns, 12));
}

std::vector<int64_t> all_rows(size_t count) {
  std::vector<int64_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

SplitSamples split_answers(const std::vector<double>& answers, bool are_classes, uint64_t seed) {
  std::vector<int64_t> classes(answers.size());
  if (are_classes) std::ranges::copy(answers, classes.begin());
  return hold_out_samples(classes, {.seed = seed});
}

}  // namespace

TableEncoder detail::TableEncoding::wrapped() && {
  return TableEncoder(std::make_shared<const TableEncoding>(std::move(*this)));
}

int64_t TableEncoder::features() const {
  int64_t total = 0;
  for (const data::Field& field : encoding_->inputs) total += field.width();
  return total;
}

const std::string& TableEncoder::target() const { return encoding_->target.name; }

const std::vector<std::string>& TableEncoder::labels() const {
  return encoding_->target.categories;
}

double TableEncoder::value_of(double output) const {
  return encoding_->target.mean + encoding_->target.deviation * output;
}

TableEncoder TableEncoder::with_target(std::string_view column) const {
  for (const data::Field& field : encoding_->inputs) {
    if (data::column_key(field.name) != data::column_key(column)) continue;
    fail("the column '{}' is one of the model's inputs. Its target is '{}'.", field.name, target());
  }
  TableEncoding renamed = *encoding_;
  renamed.target.name = column;
  return std::move(renamed).wrapped();
}

Tensor TableEncoder::read_inputs(const std::filesystem::path& path, const Notify& on_notice) const {
  const DatasetPtr rows = encode_rows(data::open_table(path, *encoding_), *this, {}, on_notice);
  return read_batch(*rows, all_rows(rows->size())).front();
}

DatasetPtr TableEncoder::read_samples(const std::filesystem::path& path,
                                      const Notify& on_notice) const {
  Table table = data::open_table(path, *encoding_);
  const size_t column = table.column(target());
  drop_unanswered(table, column, labels(), on_notice);
  return encode_rows(table, *this, read_answers(table, column, encoding_->target), on_notice);
}

Split TableEncoder::read_split(const std::filesystem::path& path, uint64_t seed,
                               const Notify& on_notice) const {
  HoldOutOptions options{.seed = seed};
  if (encoding_->classifies()) options.stratify_by = 1;
  return hold_out(read_samples(path, on_notice), options);
}

TableData load_table(const std::filesystem::path& path, const TableOptions& options) {
  std::vector<std::string> known =
      options.target.empty() ? usual_targets() : std::vector{options.target};
  known.insert(known.end(), options.categories.begin(), options.categories.end());
  Table table = data::open_table(path, known);
  const size_t column = find_target(table, options.target);
  drop_unanswered(table, column, options.labels, options.on_notice);
  TableEncoding encoding{.target = recognize_target(table, column, options),
                         .columns = table.has_header ? 0 : std::ssize(table.columns)};
  std::vector<double> answers = read_answers(table, column, encoding.target);

  const bool holds_out = options.validation.empty();
  auto [train, validation] = holds_out ? split_answers(answers, encoding.classifies(), options.seed)
                                       : SplitSamples{all_rows(answers.size())};
  encoding.inputs = fit_inputs(table, column, train, options);
  if (!encoding.classifies()) {
    std::vector<double> seen(train.size());
    std::ranges::transform(train, seen.begin(), [&](int64_t row) { return answers[row]; });
    fit_scale(encoding.target, seen);
  }
  const TableEncoder encoder = std::move(encoding).wrapped();
  const DatasetPtr all = encode_rows(table, encoder, std::move(answers), {});
  if (holds_out)
    return {encoder, {subset(all, std::move(train)), subset(all, std::move(validation))}};
  return {encoder, {all, encoder.read_samples(options.validation, options.on_notice)}};
}

}  // namespace impel
