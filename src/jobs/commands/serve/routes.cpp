#include "jobs/commands/serve/routes.h"

#include <algorithm>

#include "base/format.h"
#include "jobs/commands/serve/fields.h"
#include "jobs/commands/serve/refusal.h"

namespace impel::serve {
namespace {

http::Response predict_body(const Call& call) {
  if (call.request.header("Content-Type").starts_with("multipart/")) {
    refuse(415, "send the file itself as the body, as with curl --data-binary @FILE");
  }
  return json_response({{"predictions", call.service.predict(call.request, call.body)}});
}

struct Entry {
  std::string_view method;
  std::string_view pattern;
  Route* route = nullptr;  // Null for those that need no model.
};

constexpr Entry kEntries[] = {{"GET", "/health"},
                              {"GET", "/v2/health/live"},
                              {"GET", "/v2/health/ready"},
                              {"GET", "/v2/models/NAME/ready"},
                              {"GET", "/metrics"},
                              {"POST", "/predict", predict_body},
                              {"GET", "/v2", describe_server},
                              {"GET", "/v2/models/NAME", describe_model},
                              {"GET", "/v2/models/NAME/config", configure_model},
                              {"POST", "/v2/models/NAME/infer", infer},
                              {"GET", "/v1/models", list_models},
                              {"GET", "/v1/models/NAME", show_model},
                              {"POST", "/v1/completions", complete},
                              {"POST", "/v1/chat/completions", chat},
                              {"POST", "/v1/embeddings", embed}};

// Its time tells nothing of where they differ.
bool is_same_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<uint8_t>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

}  // namespace

http::Response json_response(const Json& json, int status) { return {status, dumped(json) + "\n"}; }

std::pair<int, std::string> present_failure() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return {refusal.status, refusal.what()};
  } catch (const RunError& error) {
    return {500, error.what()};
  } catch (const InternalError& error) {
    return {500, std::string("internal error: ") + error.what()};
  } catch (const Error& error) {
    return {400, error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

// A model's name may hold slashes, so paths are matched against it rather than split.
std::string Router::pattern_of(const std::string& path) const {
  for (const std::string stem : {"/v1/models/", "/v2/models/"}) {
    if (!path.starts_with(stem)) continue;
    for (const std::string& named : {stem + name_ + "/versions/1", stem + name_}) {
      if (path == named || path.starts_with(named + "/"))
        return stem + "NAME" + path.substr(named.size());
    }
    return "";
  }
  return path;
}

void Router::check_key(const http::Request& request) const {
  if (job_.api_key.empty() ||
      is_same_secret(request.header("Authorization"), "Bearer " + job_.api_key))
    return;
  refuse(401, "the API key is missing or wrong. Send it as 'Authorization: Bearer KEY'.");
}

std::string Router::read_body(http::Request& request) const {
  using enum http::Request::Reading;
  std::string body;
  switch (request.method() == "POST" ? request.read_body(body) : Whole) {
    case TooLarge: refuse(413, "the body is over the limit of {}", format_bytes(job_.body_bytes));
    case TooSlow: refuse(408, "the request took over {} s to arrive", job_.timeout);
    case Broken: refuse(400, "the body is cut short, or its length or encoding is wrong");
    case Whole: break;
  }
  return body;
}

http::Response Router::dispatch(http::Request& request, std::string_view& route) const {
  const std::string pattern = pattern_of(request.path());
  const Entry* const entry = std::ranges::find(kEntries, pattern, &Entry::pattern);
  const bool is_known = entry != std::end(kEntries);
  if (is_known) route = entry->pattern;
  const bool is_health = is_known && entry->route == nullptr && route != "/metrics";
  if (!is_health) check_key(request);
  if (pattern.empty()) refuse(404, "there is no such model. This server has '{}'.", name_);
  if (!is_known) refuse(404, "there is no route {}", excerpt(request.path()));
  if (request.method() != entry->method && (request.method() != "HEAD" || entry->method != "GET")) {
    refuse(405, "{} takes {}", route, entry->method);
  }
  if (route == "/metrics") return {.body = metrics_.to_text(), .type = "text/plain; version=0.0.4"};
  if (route.ends_with("/live")) return json_response({{"live", true}});
  const Service* const service = service_;
  if (service == nullptr) refuse(503, "the model is still being loaded");
  if (is_health && is_winding_down_) refuse(503, "the server is stopping");
  if (is_health) return json_response({{"ready", true}});
  return entry->route({request, read_body(request), *service, name_});
}

http::Response Router::answer(http::Request& request) const {
  const Clock::time_point start = Clock::now();
  std::string_view route = "other";
  http::Response response;
  try {
    response = dispatch(request, route);
  } catch (const std::exception&) {
    const auto [status, message] = present_failure();
    response = json_response(request.path().starts_with("/v1/") ? openai_error(status, message)
                                                                : Json{{"error", message}},
                             status);
    if (status == 429 || status == 503) response.headers["Retry-After"] = "1";
    if (status == 401) response.headers["WWW-Authenticate"] = "Bearer";
    if (status == 500 && job_.on_notice) job_.on_notice(fmt::format("{}: {}", route, message));
  }
  metrics_.count_request(route, response.status, seconds_since(start));
  return response;
}

}  // namespace impel::serve
