// A model of any kind, as the routes see it.
#pragma once
#include "jobs/commands/serve/arrays.h"
#include "jobs/commands/serve/batcher.h"

namespace impel::serve {

class Writer;

struct Embeddings {
  std::vector<std::vector<float>> vectors;
  int64_t tokens = 0;
};

/// It is made, and works, on the model's thread. Connections' threads call the rest, all at once.
/// What a kind of model cannot do throws `Error`, and says what it can.
class Service {
 public:
  virtual ~Service() = default;

  /// Until the queue is closed.
  virtual void work() = 0;

  /// KServe's call. The `arrays` have the names of `inputs`, and none that is needed is missing.
  [[nodiscard]] virtual Arrays infer(const http::Request& request, const Arrays& arrays,
                                     const nlohmann::json& parameters) const = 0;
  /// From a picture, a text or a table, to a list of what `impel predict --json` prints.
  [[nodiscard]] virtual nlohmann::json predict(const http::Request& request,
                                               std::string_view body) const;
  [[nodiscard]] virtual Embeddings embed(const http::Request& request,
                                         const std::vector<std::string>& texts) const;
  [[nodiscard]] virtual const Writer& writer() const;

  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

[[nodiscard]] std::unique_ptr<Service> open_service(const ServeJob& job, Queue& queue);

// For each kind of model.
using OpenService = std::unique_ptr<Service>(const ServeJob& job, Queue& queue);
OpenService open_classifier, open_segmenter, open_table, open_reader, open_writer, open_graph;

// What the services that predict have in common.

/// For predictions of the same kind as `example`.
[[nodiscard]] std::vector<Port> ports_for(const Prediction& example);
/// There is at least one prediction.
[[nodiscard]] Arrays arrays_of(const std::vector<Prediction>& predictions);
/// Without its "input".
[[nodiscard]] nlohmann::json json_for(const Prediction& prediction);
[[nodiscard]] nlohmann::json json_for(const std::vector<Prediction>& predictions);

[[nodiscard]] bool is_json(const http::Request& request);

/// Lets only a few threads decode at once, since a small body may hold a huge picture.
/// Throws a `Refusal` if the turn is long in coming.
class DecodingTurn {
 public:
  DecodingTurn();
  ~DecodingTurn();
  DecodingTurn(const DecodingTurn&) = delete;
  DecodingTurn& operator=(const DecodingTurn&) = delete;
};

}  // namespace impel::serve
