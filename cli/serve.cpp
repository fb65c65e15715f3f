#include "impel/commands/serve.h"

#include <fmt/core.h>

#include <cstdlib>

#include "commands.h"
#include "download.h"
#include "json.h"
#include "quantities.h"
#include "running.h"
#include "signals.h"

namespace impel::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  impel serve runs/photos
  curl --data-binary @cat.jpg localhost:8000/predict
  impel serve HuggingFaceTB/SmolLM2-135M-Instruct --quantize int8
  IMPEL_API_KEY=secret impel serve model.onnx --host 0.0.0.0

Any model answers KServe's /v2 routes, and a language model OpenAI's /v1 routes too.
Ctrl-C or SIGTERM lets the requests under way finish.)";

void add_limits(Arguments& arguments, ServeJob& job) {
  arguments.heading("Limits");
  arguments.number("--batch-size", "N", job.batch_size,
                   "The most samples that run, or texts that are written, at once. Default: 16");
  arguments.number("--queue", "N", job.queue,
                   "The most requests that wait; more get 429. Default: 64");
  arguments.number("--connections", "N", job.connections, "More get 503. Default: 128");
  arguments.add(
      "--max-body", "SIZE", "A larger request gets 413. Default: 16MiB",
      [&job](const std::string& word) { job.body_bytes = parse_size("--max-body", word); });
  arguments.number(
      "--timeout", "SECONDS", job.timeout,
      "For a request to arrive, for its turn, and for the last ones to end. Default: 30");
}

int run(Arguments& arguments) {
  ServeJob job{.hub = hub_options(ModelFiles::All), .on_notice = print_note};
  bool json = false;
  if (const char* key = std::getenv("IMPEL_API_KEY")) job.api_key = key;
  arguments.text("MODEL", "", job.model, kTrainedModel).required();
  arguments.text("--name", "NAME", job.name,
                 "That clients ask for. Default: the hub id, or the path's last part");
  arguments.text("--host", "ADDRESS", job.host,
                 "Default: 127.0.0.1, which only this machine reaches");
  arguments.number("--port", "N", job.port, "Default: 8000. 0 takes any that is free");
  arguments.text("--api-key", "KEY", job.api_key,
                 "That clients must send. Default: $IMPEL_API_KEY, or none");
  add_limits(arguments, job);
  arguments.heading("The model");
  arguments.flag("--embed", job.embed, "Give embeddings, as a model with no labels does");
  arguments.number(
      "--max-length", "TOKENS", job.max_length,
      "Of a text, with its prompt. Default: as in training, or for writing up to 4096");
  add_quantize(arguments, job.quantize);
  arguments.flag("--ignore-generation-config", job.ignore_generation_config,
                 "Take only the end tokens from the model's own settings");
  add_common_options(arguments, job.execution, json);
  if (!arguments.parse()) return 0;

  const bool is_local =
      job.host.starts_with("127.") || job.host == "localhost" || job.host == "::1";
  if (!is_local && job.api_key.empty()) {
    print_note(
        "warning: there is no --api-key, so anyone who reaches this machine can use the model");
  }
  job.execution.on_placed = [](const Placement& placement) { note_placement(placement); };
  job.on_ready = [&](int port, const std::string& name) {
    const bool is_ipv6 = job.host.find(':') != std::string::npos;
    const std::string url =
        fmt::format("http://{}:{}", is_ipv6 ? "[" + job.host + "]" : job.host, port);
    if (json) print_json({{"model", name}, {"url", url}});
    print_note(fmt::format("serving {} at {}", printable(name), url));
  };
  catch_stop_signals();
  job.hub.cancelled = job.cancelled = [] { return stop_signal() != 0; };
  try {
    run_serve(job);
  } catch (const Cancelled& stop) {
    print_note(stop.what());  // A server is meant to be stopped, even as it fetches its model.
  }
  return 0;
}

}  // namespace

const Command kServe{"serve", "Answer requests over HTTP", kExamples, run};

}  // namespace impel::cli
