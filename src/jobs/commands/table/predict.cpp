#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "data/table/csv.h"
#include "data/table/features/encoding.h"
#include "impel/loader.h"
#include "jobs/commands/predictor.h"
#include "jobs/commands/table/table_model.h"
#include "jobs/running.h"

namespace impel {
namespace {

using data::csv_line;
using data::Table;

constexpr int64_t kRowsAtOnce = 1024;

struct TableInput {
  Table table;
  DatasetPtr rows;
  /// For each column that is written, this table's.
  std::vector<std::optional<size_t>> columns;
};

// The columns of all the tables, in the order in which they first come.
std::vector<std::string> join_columns(std::vector<TableInput>& inputs) {
  std::vector<std::string> names;
  for (TableInput& input : inputs) {
    input.columns.resize(names.size());
    for (size_t i = 0; i < input.table.columns.size(); ++i) {
      const std::string key = data::column_key(input.table.columns[i]);
      size_t place = 0;
      while (place < names.size() &&
             (input.columns[place] || data::column_key(names[place]) != key))
        ++place;
      if (place == names.size()) names.push_back(input.table.columns[i]);
      input.columns.resize(names.size());
      input.columns[place] = i;
    }
  }
  for (TableInput& input : inputs) input.columns.resize(names.size());
  return names;
}

std::string csv_header(std::vector<std::string> names, const TableModel& model) {
  const auto add = [&](std::string name) {
    while (std::ranges::count(names, data::column_key(name), data::column_key) > 0) name += "_new";
    names.push_back(std::move(name));
  };
  add("predicted_" + model.encoder.target());
  if (model.classifies()) add("probability");
  return csv_line(std::move(names));
}

Prediction predict_row(const TableModel& model, const TableInput& input, const data::Row& row,
                       std::span<const float> outputs) {
  Prediction prediction = model.prediction_of(outputs);
  prediction.input = input.table.place_of(row);
  std::vector<std::string> cells;
  cells.reserve(input.columns.size() + 2);
  for (const std::optional<size_t> column : input.columns) {
    cells.emplace_back(column ? row.cells[*column] : "");
  }
  if (model.classifies()) {
    cells.insert(cells.end(), {prediction.label, fmt::format("{:.4f}", prediction.score)});
  } else {
    cells.push_back(fmt::to_string(prediction.value.value()));
  }
  prediction.csv = csv_line(std::move(cells));
  return prediction;
}

std::vector<TableInput> read_tables(const PredictInputs& given, const PredictJob& job,
                                    const TableEncoder& encoder) {
  const data::TableEncoding& encoding = data::TableEncoding::of(encoder);
  std::vector<TableInput> inputs;
  const auto add = [&](Table table) {
    DatasetPtr rows = encode_rows(table, encoder, {}, job.on_notice);
    inputs.push_back({std::move(table), std::move(rows)});
  };
  if (!given.table.empty()) {
    const size_t first = given.table.find_first_not_of(" \t\r\n");
    const bool is_json = first != std::string::npos && given.table.find_first_of("[{") == first;
    add(data::open_table(std::make_unique<data::TextFile>("the rows", given.table), is_json,
                         encoding));
  }
  for (const Path& path : given.files) {
    std::error_code absent;
    if (std::filesystem::equivalent(path, given.out, absent)) {
      fail("{}: is an input. Choose another --out.", given.out.string());
    }
    try {
      add(data::open_table(path, encoding));
    } catch (const Error& error) {
      pass_over(job, error);
    }
  }
  return inputs;
}

Compiled<Tensor> compile_table_model(const TableModel& model, const CompileOptions& options) {
  return compile(complete({}, *model.model).forward, options);
}

Workload plan_rows(const TableModel& model, const std::vector<TableInput>& inputs,
                   int64_t batch_size, const CompileOptions& options) {
  int64_t rows = 0;
  for (const TableInput& input : inputs) rows += input.rows->size();
  const TensorType batch{DType::F32, {std::min(rows, batch_size), model.encoder.features()}};
  const ProgramInfo program = compile_table_model(model, options).plan({batch});
  return {{{program, ceil_div(rows, batch_size), batch.bytes(),
            program.argument_bytes - batch.bytes()}}};
}

class TablePredictor final : public Predictor {
 public:
  explicit TablePredictor(const PredictJob& job)
      : job_(job),
        batch_size_(batch_size_of(job.options, kRowsAtOnce)),
        model_(TableModel::load(job.model, job.text)) {
    model_.model->set_training(false);
  }

  void run(const PredictInputs& given, Seat& seat, const OnPrediction& on_prediction) override;

 private:
  const PredictJob& job_;
  int64_t batch_size_;
  TableModel model_;
  std::optional<Compiled<Tensor>> forward_;
};

void TablePredictor::run(const PredictInputs& given, Seat& seat,
                         const OnPrediction& on_prediction) {
  std::optional<AtomicFile> out;
  if (!given.out.empty()) out.emplace(given.out);
  std::vector<TableInput> inputs = read_tables(given, job_, model_.encoder);
  if (inputs.empty()) return;

  const CompileOptions& options = seat.take([&](const CompileOptions& candidate) {
    return plan_rows(model_, inputs, batch_size_, candidate);
  });
  const UseDevice host(host_of(options.device.value()));
  if (!forward_) forward_ = compile_table_model(model_, options);
  const size_t width = model_.outputs().size();
  std::string header = csv_header(join_columns(inputs), model_);
  for (const TableInput& input : inputs) {
    Loader loader(input.rows, {.batch_size = batch_size_, .shuffle = false});
    auto row = input.table.rows.begin();
    while (const std::optional<Tensors> batch = loader.next()) {
      check_cancelled(job_.options);
      const std::vector<float> outputs = (*forward_)(*batch).to_vector();
      std::string lines;
      for (size_t at = 0; at < outputs.size(); at += width) {
        Prediction prediction =
            predict_row(model_, input, *row++, std::span(outputs).subspan(at, width));
        prediction.csv.insert(0, std::exchange(header, ""));
        lines += prediction.csv;
        on_prediction(prediction);
      }
      if (out) out->write(lines);
    }
  }
  if (out) out->commit();
}

}  // namespace

std::unique_ptr<Predictor> table_predictor(const PredictJob& job) {
  if (job.embed) fail("{}: takes tables, which Impel does not embed", job.model);
  return std::make_unique<TablePredictor>(job);
}

}  // namespace impel
