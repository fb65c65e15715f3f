// Serving a model of a table's rows.
#include "base/fail.h"
#include "data/table/features/encoding.h"
#include "formats/json.h"
#include "impel/ops.h"
#include "jobs/commands/serve/service.h"
#include "jobs/commands/table/table_model.h"

namespace impel::serve {
namespace {

class TableService final : public Service {
 public:
  TableService(ServeJob job, Queue& queue) : model_(TableModel::load(job.model, {})) {
    // A row takes so little that many more of them share a batch.
    constexpr int64_t kRowsForOne = 16;
    job.batch_size *= kRowsForOne;
    model_.model->set_training(false);
    const int64_t width = model_.encoder.features();
    const Tensors example{Tensor(std::vector<float>(width), {1, width})};
    const auto forward = [this](const Tensors& rows) {
      return Tensors{cast(model_.model->forward(rows[0]), DType::F32)};
    };
    const Batcher& batcher = batcher_.emplace(job, queue, Sharing::Alike, forward, example);
    outputs = ports_for(model_.prediction_of(batcher.run_now(example)[0].to_vector()));
    for (const data::Field& field : encoding().inputs) {
      inputs.push_back(
          {field.name, field.kind == data::Field::Kind::Number ? "FP64" : kStrings, {-1}});
    }
  }

  void work() override { batcher_.value().work(); }

  // The columns become JSON's rows, so that their cells are read as a file's are.
  [[nodiscard]] Arrays infer(const http::Request& request, const Arrays& arrays,
                             const Json& /*parameters*/) const override {
    std::vector<Json> rows(arrays[0].shape.elements());
    for (const Array& column : arrays) {
      const Json cells = column.to_json();
      if (cells.size() != rows.size()) {
        fail("the input '{}' has {} rows, but '{}' has {}", column.name, cells.size(),
             arrays[0].name, rows.size());
      }
      for (size_t i = 0; i < rows.size(); ++i) {
        const bool is_whole = cells[i].is_number_float() &&
                              cells[i] == std::trunc(cells[i].get<double>()) &&
                              std::abs(cells[i].get<double>()) < 0x1p53;
        rows[i][column.name] = is_whole ? Json(cells[i].get<int64_t>()) : cells[i];
      }
    }
    return arrays_of(predict_rows(request, write_json(rows, "the inputs"), true));
  }

  [[nodiscard]] Json predict(const http::Request& request, std::string_view body) const override {
    const size_t first = body.find_first_not_of(" \t\r\n");
    const char opening = first == std::string_view::npos ? ' ' : body[first];
    if (opening == '{' && Json::accept(body)) {
      return json_for(predict_rows(request, fmt::format("[{}]", body), true));
    }
    return json_for(predict_rows(request, body, opening == '{' || opening == '['));
  }

 private:
  [[nodiscard]] const data::TableEncoding& encoding() const {
    return data::TableEncoding::of(model_.encoder);
  }

  [[nodiscard]] std::vector<Prediction> predict_rows(const http::Request& request,
                                                     std::string_view text, bool in_json) const {
    Inputs samples;
    {
      const DecodingTurn turn;
      const data::Table table = data::open_table(
          std::make_unique<data::TextFile>("the request", text), in_json, encoding());
      const DatasetPtr rows = encode_rows(table, model_.encoder, {}, nullptr);
      for (int64_t i = 0; i < rows->size(); ++i) samples.add(read_batch(*rows, {&i, 1}));
    }
    std::vector<Prediction> predictions;
    for (const Tensors& each : batcher_.value().answer(request, std::move(samples))) {
      predictions.push_back(model_.prediction_of(each[0].to_vector()));
    }
    return predictions;
  }

  TableModel model_;
  std::optional<Batcher> batcher_;
};

}  // namespace

std::unique_ptr<Service> open_table(const ServeJob& job, Queue& queue) {
  return std::make_unique<TableService>(job, queue);
}

}  // namespace impel::serve
