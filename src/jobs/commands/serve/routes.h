// What answers each path.
#pragma once
#include "jobs/commands/serve/service.h"

namespace impel::serve {

/// One request to a model that is ready.
struct Call {
  const http::Request& request;
  std::string_view body;
  const Service& service;
  const std::string& model;  ///< Its name.
};

using Route = http::Response(const Call& call);

// In kserve.cpp.
Route describe_server, describe_model, configure_model, infer;
// In openai.cpp.
Route list_models, show_model, complete, chat, embed;

[[nodiscard]] http::Response json_response(const nlohmann::json& json, int status = 200);
/// In OpenAI's form.
[[nodiscard]] nlohmann::json openai_error(int status, std::string_view message);

/// The status and the message for the exception that is being handled.
[[nodiscard]] std::pair<int, std::string> present_failure();

class Router {
 public:
  Router(const ServeJob& job, std::string name, Metrics& metrics)
      : job_(job), name_(std::move(name)), metrics_(metrics) {}

  /// Until then only the health routes answer. It must outlive the calls.
  void open(const Service& service) { service_ = &service; }
  /// From then on the server is not ready, but still answers.
  void wind_down() { is_winding_down_ = true; }

  [[nodiscard]] http::Response answer(http::Request& request) const;

 private:
  [[nodiscard]] http::Response dispatch(http::Request& request, std::string_view& route) const;
  [[nodiscard]] std::string pattern_of(const std::string& path) const;
  void check_key(const http::Request& request) const;
  [[nodiscard]] std::string read_body(http::Request& request) const;

  const ServeJob& job_;
  std::string name_;
  Metrics& metrics_;
  std::atomic<const Service*> service_ = nullptr;
  std::atomic<bool> is_winding_down_ = false;
};

}  // namespace impel::serve
