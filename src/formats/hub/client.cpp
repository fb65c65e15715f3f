#include "formats/hub/client.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/modules.h"

namespace impel::hub {
namespace {

constexpr int kMostRetries = 5;  // After 1, 2, 4, 8 and 16 seconds.
constexpr int kMostRedirects = 10;
constexpr int64_t kLongestWaitSeconds = 300;  // The hub counts requests over five minutes.
constexpr int64_t kLongestErrorPage = 1 << 20;
constexpr std::chrono::milliseconds kWaitStep{50};

enum Status {
  Ok = 200,
  PartialContent = 206,
  Unauthorized = 401,
  Forbidden = 403,
  NotFound = 404,
  RequestTimeout = 408,
  RangeNotSatisfiable = 416,
  TooManyRequests = 429,
  FirstServerError = 500,
};

// A failure that may pass. It never leaves `Client::retry`.
struct Setback {
  std::string cause;
  int64_t wait_seconds = 0;
  bool no_connection = false;
};

const Module& loaded_module() try {
  static const auto& module = *static_cast<const Module*>(
      load_module("http", kModuleSymbol, {.needs = "libcurl (libcurl4) and OpenSSL"}));
  if (module.version != kModuleVersion) fail("libimpel_http.so is of another version of Impel");
  return module;
} catch (const Error& error) {
  fail<Unreachable>("cannot reach the hub: {}", error.what());
}

// The digits that follow the first `label` in `text`, or -1.
int64_t number_after(std::string_view label, std::string_view text) {
  const size_t at = text.find(label);
  int64_t value = -1;
  if (at != std::string_view::npos) {
    std::from_chars(text.data() + at + label.size(), text.data() + text.size(), value);
  }
  return value;
}

void check_for_setback(const Reply& reply) {
  if (reply.fault != Fault::None) {
    throw Setback{tamed(reply.cause), 0, reply.fault == Fault::NoConnection};
  }
  if (reply.status == TooManyRequests) {
    // The hub says `RateLimit: "resolvers";r=0;t=SECONDS`.
    const int64_t reset = number_after(";t=", reply.header("ratelimit"));
    throw Setback{"too many requests (HTTP 429)", std::max(reply.retry_after_seconds, reset)};
  }
  if (reply.status == RequestTimeout || reply.status >= FirstServerError) {
    throw Setback{fmt::format("the server failed (HTTP {})", reply.status),
                  reply.retry_after_seconds};
  }
}

// The redirect to a large file's store says all about the file. The store's own etag is no hash.
bool describes_file(const Reply& reply) {
  return reply.headers.contains("x-linked-etag") && reply.headers.contains("x-linked-size");
}

std::string etag_of(const Reply& reply) {
  std::string etag =
      reply.header(reply.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

}  // namespace

Client::Client(ModelId id, const Settings& settings, const HubOptions& options, bool has_copy)
    : id_(std::move(id)),
      settings_(settings),
      options_(options),
      module_(loaded_module()),
      origin_(module_.origin_of(settings.endpoint)),
      token_(read_token()),
      session_(module_.open(settings.ca_file, settings.ca_folder)),
      has_copy_(has_copy) {
  if (origin_.empty()) fail("HF_ENDPOINT must be a URL that begins with https:// or http://");
}

Request Client::request_for(const std::string& revision, const std::string& name) const {
  return {.url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, id_.repository,
                             url_encoded(revision), url_encoded(name, "/")),
          .headers = {"User-Agent: impel", "Accept-Encoding: identity"}};
}

// `sink` gets only the body of a success.
Reply Client::send(const Request& request, BodySink sink) {
  Request signed_request = request;
  if (!token_.empty() && module_.origin_of(request.url) == origin_) {
    signed_request.headers.push_back("Authorization: Bearer " + token_);
  }
  int64_t ignored_bytes = 0;
  const auto filter = [&](const Reply& reply, std::string_view piece) {
    if (reply.status == Ok || reply.status == PartialContent) return sink(reply, piece);
    ignored_bytes += std::ssize(piece);
    if (ignored_bytes > kLongestErrorPage) throw Setback{fmt::format("HTTP {}", reply.status)};
  };
  const auto poll = [&] { check_cancelled(id_, options_); };
  poll();
  Reply reply = session_->send(signed_request, filter, poll);
  check_for_setback(reply);
  answered_ = true;
  return reply;
}

// Redirects are followed here, so that each hop is judged on whether it may have the token.
Reply Client::follow(Request request, BodySink sink) {
  std::map<std::string, std::string> earlier;
  for (int hop = 0; hop <= kMostRedirects; ++hop) {
    Reply reply = send(request, sink);
    for (const auto& [name, value] : earlier) reply.headers[name] = value;
    if (reply.redirect.empty() || (request.head_only && describes_file(reply))) return reply;

    for (const char* name : {"x-repo-commit", "x-linked-etag"}) {
      if (reply.headers.contains(name)) earlier[name] = reply.header(name);
    }
    const std::string next = module_.origin_of(reply.redirect);
    if (next.empty() || (origin_.starts_with("https:") && !next.starts_with("https:"))) {
      fail<RunError>("{}: the hub redirects to an address that is not HTTPS", to_string(id_));
    }
    request.url = reply.redirect;
  }
  fail<RunError>("{}: the hub redirects more than {} times", to_string(id_), kMostRedirects);
}

void Client::refuse(const Reply& reply, const std::string& name) const {
  const std::string code = reply.header("x-error-code");
  const std::string said = reply.header("x-error-message");
  const std::string answer =
      fmt::format("HTTP {}{}{}", reply.status, said.empty() ? "" : ": ", tamed(said));
  if (code == "GatedRepo") {
    fail<Unavailable>("{0}: is gated: ask for access at {1}/{0}{2}", id_.repository,
                      settings_.endpoint,
                      token_.empty() ? ", and set HF_TOKEN to a token of that account"
                                     : ", with the account whose token is in use");
  }
  if (code == "RevisionNotFound") {
    fail("{}: has no branch, tag or commit '{}'", id_.repository, id_.revision);
  }
  if (code == "RepoNotFound" || reply.status == Unauthorized) {
    fail<Unavailable>("{}: the hub has no such model, or {} ({})", id_.repository,
                      token_.empty() ? "it is private and HF_TOKEN is not set"
                                     : "the token in use gives no access to it",
                      answer);
  }
  if (reply.status == Forbidden) {
    fail<Unavailable>("{}: the hub refuses access to {} ({})", to_string(id_), name, answer);
  }
  fail<RunError>("{}: cannot fetch {} ({})", to_string(id_), name, answer);
}

Lookup Client::look_up(const std::string& revision, const std::string& name) {
  Request request = request_for(revision, name);
  request.head_only = true;
  request.timeout_seconds = settings_.lookup_timeout_seconds;
  Reply reply;
  retry(
      name, [&] { reply = follow(request, [](const Reply&, std::string_view) {}); },
      [] { return int64_t{0}; });
  return read_lookup(reply, name);
}

Lookup Client::read_lookup(const Reply& reply, const std::string& name) const {
  const std::string commit = reply.header("x-repo-commit");
  const std::string code = reply.header("x-error-code");
  if (reply.status == NotFound && (code.empty() || code == "EntryNotFound")) {
    return {.commit = is_commit(commit) ? commit : ""};
  }
  if (reply.status != Ok && reply.redirect.empty()) refuse(reply, name);
  if (commit.empty()) {
    fail<Unreachable>("{}: {} does not answer as a hub does; check HF_ENDPOINT and any proxy",
                      to_string(id_), origin_);
  }

  const std::string size = reply.header(describes_file(reply) ? "x-linked-size" : "content-length");
  const RemoteFile file{name, commit, etag_of(reply), number_after("", size)};
  const auto check = [&](bool valid, std::string_view what, std::string_view value) {
    if (valid) return;
    fail<RunError>("{}: the hub gives {} the invalid {} '{}'", to_string(id_), name, what,
                   tamed(value));
  };
  check(is_commit(commit), "commit", commit);
  check(is_digest(file.etag), "hash", file.etag);
  check(file.size >= 0, "size", size);
  return {file, commit};
}

void Client::report(const RemoteFile& file, int64_t bytes) const {
  if (options_.on_progress) options_.on_progress({file.name, bytes, file.size});
}

// Each attempt starts at the hub, since the store's signed addresses expire.
void Client::receive(const RemoteFile& file, PartialFile& partial) {
  const auto start_over = [&](const char* cause) {
    partial.start_over();
    throw Setback{cause};
  };
  Request request = request_for(file.commit, file.name);
  request.timeout_seconds = settings_.download_timeout_seconds;
  if (partial.size() > 0)
    request.headers.push_back(fmt::format("Range: bytes={}-", partial.size()));

  bool begun = false;
  const Reply reply = follow(request, [&](const Reply& head, std::string_view piece) {
    if (!std::exchange(begun, true)) {
      if (head.status == Ok) {
        if (partial.size() > 0) partial.start_over();  // The server ignores Range.
      } else if (number_after("bytes ", head.header("content-range")) != partial.size()) {
        start_over("the server sent the wrong part");
      }
    }
    if (std::ssize(piece) > file.size - partial.size()) start_over("the server sent too much");
    partial.write(piece);
    downloaded_bytes_ += std::ssize(piece);
    report(file, partial.size());
    check_cancelled(id_, options_);
  });
  if (reply.status == RangeNotSatisfiable) start_over("the server cannot resume");
  if (reply.status != Ok && reply.status != PartialContent) refuse(reply, file.name);
  if (partial.size() < file.size) {
    throw Setback{fmt::format("it ended after {} of {} bytes", partial.size(), file.size)};
  }
}

// What is on disk is hashed, rather than what came, so that an earlier run's part is checked too.
bool Client::matches(const RemoteFile& file, const Path& path) const {
  const MappedFile mapped(path);
  if (std::ssize(mapped.text()) != file.size) return false;
  const bool git = file.etag.size() == kSha1Digits;
  const std::string prefix = git ? fmt::format("blob {}", file.size) + '\0' : "";
  return module_.digest(git ? Hash::Sha1 : Hash::Sha256, prefix, mapped.text()) == file.etag;
}

void Client::download(const RemoteFile& file, const Path& partial_path, const Path& blob) {
  for (const bool last_try : {false, true}) {
    PartialFile partial(partial_path);
    if (partial.size() > file.size) partial.start_over();
    report(file, partial.size());
    const auto attempt = [&] {
      if (partial.size() < file.size) receive(file, partial);
    };
    retry(file.name, attempt, [&] { return partial.size(); });

    const Path finished = partial.finish();
    if (matches(file, finished)) return rename_file(finished, blob);
    remove_file(finished);
    const std::string fault =
        fmt::format("{}: {} does not match its hash {}", to_string(id_), file.name, file.etag);
    if (last_try) fail<RunError>("{}, though it was fetched twice, and was discarded", fault);
    notify(options_, fault + "; fetching it again");
  }
}

void Client::retry(const std::string& name, FunctionRef<void()> attempt,
                   FunctionRef<int64_t()> progress) {
  int64_t furthest = progress();
  for (int retries = 0;; ++retries) {
    try {
      return attempt();
    } catch (const Setback& setback) {
      if (progress() > furthest) {
        furthest = progress();
        retries = 0;
      }
      const std::string fault = fmt::format("{}: cannot fetch {} from {}: {}", to_string(id_), name,
                                            origin_, setback.cause);
      // With no network at all, or a copy at hand, nobody wants to sit through the waits.
      const bool pointless = !answered_ && (has_copy_ || setback.no_connection);
      if (pointless || retries == kMostRetries) throw Unreachable(fault);
      const std::chrono::seconds wait(std::max(setback.wait_seconds, int64_t{1} << retries));
      if (wait.count() > kLongestWaitSeconds) {
        fail<Unreachable>("{}; it asks for a wait of {} s", fault, wait.count());
      }
      notify(options_, fmt::format("{}; trying again in {} s", fault, wait.count()));
      for (int64_t step = 0; step < wait / kWaitStep; ++step) {
        check_cancelled(id_, options_);
        settings_.sleep(kWaitStep);
      }
    }
  }
}

void check_cancelled(const ModelId& id, const HubOptions& options) {
  if (options.cancelled && options.cancelled()) {
    fail<Cancelled>("{}: the download was stopped, and will go on from there next time",
                    to_string(id));
  }
}

void notify(const HubOptions& options, std::string_view line) {
  if (options.on_notice) options.on_notice(line);
}

}  // namespace impel::hub
