// The server's life: the calling thread runs the model, one more listens, and a third watches for
// the end.
#include "impel/commands/serve.h"

#include <cstring>
#include <thread>

#include "base/fail.h"
#include "base/files.h"
#include "base/modules.h"
#include "jobs/commands/serve/routes.h"

namespace impel {
namespace {

using serve::Metrics;
using serve::Queue;
using serve::Router;
using serve::Service;

void check_limits(const ServeJob& job) {
  const auto check = [](const char* flag, double value, double least, double most) {
    if (!(value >= least && value <= most))
      fail("{} must be from {} to {}, not {}", flag, least, most, value);
  };
  check("--port", job.port, 0, UINT16_MAX);
  check("--batch-size", job.batch_size, 1, 1024);
  check("--queue", job.queue, 1, 1 << 16);
  check("--connections", job.connections, 1, 1 << 16);
  check("--max-body", job.body_bytes, 1, 1 << 30);
  check("--timeout", job.timeout, 0.1, 86400);
  check_execution(job.execution);
}

std::string name_for(const ServeJob& job) {
  if (!job.name.empty()) return job.name;
  if (!path_exists(job.model)) return job.model;
  const Path path = (std::filesystem::absolute(job.model) / "").lexically_normal().parent_path();
  return (is_folder(path) ? path.filename() : path.stem()).string();
}

std::unique_ptr<http::Listener> listen_for(const ServeJob& job) {
  const auto& module = *static_cast<const http::ListenerModule*>(
      load_module("listener", http::kListenerSymbol, {.needs = "cpp-httplib"}));
  if (module.version != http::kListenerVersion)
    fail("libimpel_listener.so is of another version of Impel");
  auto listener = module.open(job.host, job.port, {job.connections, job.body_bytes, job.timeout});
  if (listener) return listener;
  const bool is_known = errno == EADDRINUSE || errno == EACCES || errno == EADDRNOTAVAIL;
  fail("cannot listen on {}, port {}: {}. Choose another --host or --port.", job.host, job.port,
       is_known ? std::strerror(errno) : "there is no such address");
}

class Server {
 public:
  explicit Server(const ServeJob& job)
      : job_(job),
        name_(name_for(job)),
        queue_(job, metrics_),
        router_(job, name_, metrics_),
        listener_(listen_for(job)) {}

  // If the model fails, those who wait are told so before the threads are joined.
  ~Server() {
    is_stopping_ = true;
    queue_.close();
  }

  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  void run() {
    listening_ = std::jthread([this] {
      listener_->run([this](http::Request& request) { return router_.answer(request); },
                     is_stopping_);
      queue_.close();
    });
    watching_ = std::jthread([this] { watch(); });
    service_ = open_service(job_, queue_);
    router_.open(*service_);
    if (job_.on_ready && !is_stopping_) job_.on_ready(listener_->port(), name_);
    service_->work();
  }

 private:
  void watch() {
    constexpr std::chrono::milliseconds kGlance{20};
    while (!is_stopping_ && !(job_.cancelled && job_.cancelled()))
      std::this_thread::sleep_for(kGlance);
    router_.wind_down();
    is_stopping_ = true;
    const Clock::time_point start = Clock::now();
    while (!queue_.is_closed() && seconds_since(start) < job_.timeout)
      std::this_thread::sleep_for(kGlance);
    queue_.close();
  }

  const ServeJob& job_;
  std::string name_;
  Metrics metrics_;
  Queue queue_;
  Router router_;
  std::unique_ptr<http::Listener> listener_;
  std::unique_ptr<Service> service_;
  std::atomic<bool> is_stopping_ = false;
  std::jthread listening_;  // Last, so that they are joined before the rest is gone.
  std::jthread watching_;
};

}  // namespace

void run_serve(const ServeJob& job) {
  check_limits(job);
  Server(job).run();
}

}  // namespace impel
