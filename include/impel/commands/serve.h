// A model behind HTTP. Link `impel::commands`; docs/serving.md has the routes.
#pragma once
#include "impel/hub.h"
#include "impel/nn/quantize.h"
#include "impel/task.h"

namespace impel {

struct ServeJob {
  /// A folder or a hub id, served as `predict` or `generate` would; or an ONNX file.
  std::string model;
  std::string name;  ///< That clients ask for. By default the hub id, or the last part of the path.
  std::string host = "127.0.0.1";
  int port = 8000;      ///< 0 takes any that is free.
  std::string api_key;  ///< If given, all but the health routes need it.

  int64_t batch_size = 16;  ///< The most samples that are run, or texts that are written, at once.
  int64_t queue = 64;       ///< The most requests that wait. More get 429.
  int64_t connections = 128;  ///< More get 503.
  int64_t body_bytes = 16 << 20;
  /// In seconds: for a request to arrive, for its turn to come, and for the last ones to end.
  double timeout = 30;

  bool embed = false;  ///< As in `PredictJob`.
  /// The most tokens in a text. A model that writes has by default its context, up to 4,096.
  std::optional<int64_t> max_length;
  std::optional<nn::WeightFormat> quantize;  ///< For a model that writes, as is the next.
  bool ignore_generation_config = false;

  Execution execution;
  HubOptions hub;
  Notify on_notice;
  /// Called once the model is ready, with the port and the model's name.
  std::function<void(int port, const std::string& name)> on_ready;
  /// Asked many times a second, on another thread. Once it returns true, the server takes no more
  /// requests, answers those that it has, and returns.
  std::function<bool()> cancelled;
};

/// The model runs on the calling thread. Throws `Error` if it cannot be loaded, or the port be had.
void run_serve(const ServeJob& job);

}  // namespace impel
