#include "jobs/commands/serve/service.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "base/fail.h"
#include "base/files.h"
#include "base/machine.h"
#include "formats/json.h"
#include "impel/onnx.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/serve/refusal.h"
#include "models/language/model.h"

namespace impel::serve {
namespace {

// Not std::counting_semaphore, which loses wake-ups in libstdc++ 12.
struct Decoders {
  std::mutex mutex;
  std::condition_variable freed;
  int free = std::clamp(usable_cores(), 2, 8);
};

Decoders& decoders() {
  static Decoders all;
  return all;
}

OpenService* opener_for(const ServeJob& job) {
  refuse_untrained(job.model);
  const bool is_onnx = is_onnx_model(job.model);
  if (is_onnx && !is_file(Path(job.model) / "impel.json")) return open_graph;
  switch (kind_of(job.model, job.hub)) {
    case ModelKind::Classifier: return open_classifier;
    case ModelKind::Segmenter: return open_segmenter;
    case ModelKind::Table: return open_table;
    case ModelKind::Detector: return open_graph;
    case ModelKind::Text: break;
  }
  const bool writes = !is_onnx && language::peek(job.model, job.hub).head == HeadKind::NextToken;
  return writes ? open_writer : open_reader;
}

}  // namespace

Json Service::predict(const http::Request& /*request*/, std::string_view /*body*/) const {
  fail(
      "this model takes no picture, text or table to label. GET /v2/models/NAME lists its inputs.");
}

Embeddings Service::embed(const http::Request& /*request*/,
                          const std::vector<std::string>& /*texts*/) const {
  fail("this model embeds no text. Serve an encoder, with --embed if it has labels.");
}

const Writer& Service::writer() const { fail("this model does not write text"); }

std::unique_ptr<Service> open_service(const ServeJob& job, Queue& queue) {
  OpenService* const open = opener_for(job);
  if (open != open_writer && (job.quantize || job.ignore_generation_config)) {
    fail("{}: does not write text, which --quantize and --ignore-generation-config are for",
         job.model);
  }
  if (job.max_length && open != open_writer && open != open_reader) {
    fail("{}: takes no text, which --max-length is for", job.model);
  }
  if (job.embed && open != open_reader && open != open_classifier)
    fail("{}: does not embed", job.model);
  return open(job, queue);
}

std::vector<Port> ports_for(const Prediction& example) {
  std::vector<Port> ports;
  for (const Array& array : arrays_of({example})) {
    ports.push_back({array.name, array.datatype, array.shape.dims()});
    ports.back().shape[0] = -1;
  }
  return ports;
}

Arrays arrays_of(const std::vector<Prediction>& predictions) {
  std::vector<std::string> labels;
  std::vector<float> scores;
  std::vector<float> values;
  for (const Prediction& each : predictions) {
    labels.push_back(each.label);
    scores.push_back(static_cast<float>(each.score));
    values.insert(values.end(), each.values.begin(), each.values.end());
  }
  const Shape rows{std::ssize(predictions), std::ssize(predictions[0].values)};
  switch (predictions[0].kind) {
    case Prediction::Kind::Label:
      return {Array::of("label", labels), Array::of("score", Tensor(scores, {rows[0]})),
              Array::of("probabilities", Tensor(values, rows))};
    case Prediction::Kind::Values: return {Array::of("value", Tensor(values, rows))};
    case Prediction::Kind::Embedding: return {Array::of("embedding", Tensor(values, rows))};
    default: break;
  }
  std::ranges::transform(predictions, labels.begin(),
                         [](const Prediction& each) { return json_for(each).dump(); });
  return {Array::of("prediction", labels)};
}

Json json_for(const Prediction& prediction) {
  Json json = Json::parse(to_json(prediction));
  json.erase("input");
  return json;
}

Json json_for(const std::vector<Prediction>& predictions) {
  Json list = Json::array();
  for (const Prediction& each : predictions) list.push_back(json_for(each));
  return list;
}

bool is_json(const http::Request& request) {
  return request.header("Content-Type").starts_with("application/json");
}

DecodingTurn::DecodingTurn() {
  constexpr std::chrono::seconds kLongestWait{20};
  Decoders& all = decoders();
  std::unique_lock lock(all.mutex);
  if (!all.freed.wait_for(lock, kLongestWait, [&] { return all.free > 0; })) {
    refuse(503, "the server is busy decoding other requests");
  }
  --all.free;
}

DecodingTurn::~DecodingTurn() {
  const std::lock_guard lock(decoders().mutex);
  ++decoders().free;
  decoders().freed.notify_one();
}

}  // namespace impel::serve
