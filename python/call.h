// What every call from Python into a job needs.
#pragma once
#include <nanobind/nanobind.h>

#include <chrono>
#include <map>

#include "arguments.h"
#include "impel/hub.h"
#include "json.h"

namespace impel::python {

namespace nb = nanobind;

/// Each keyword's values, spelt as on the command line.
using Keywords = std::map<std::string, std::vector<std::string>>;

/// Gives `batch_size` to --batch-size, and so on. Raises `TypeError` for a keyword that is no
/// option.
void set_options(cli::Arguments& arguments, const Keywords& keywords);

/// Of the options that `arguments` has.
[[nodiscard]] std::vector<std::string> keywords_of(const cli::Arguments& arguments);

[[nodiscard]] nb::object to_python(const cli::Json& json);
[[nodiscard]] nb::object from_json_text(const std::string& text);

/// Lets a job work without the GIL. What Python raises meanwhile, for Ctrl-C or in a callback,
/// stops the job in its own way, so that a run is saved, and is raised after that.
class Call {
 public:
  /// Gives what `work` returns.
  auto run(const auto& work) {
    std::optional<decltype(work())> result;
    without_gil([&] { result.emplace(work()); });
    if (raised_) std::rethrow_exception(raised_);
    return std::move(result).value();
  }

  /// Within `run`: calls into Python, unless it has raised already.
  void call_back(const std::function<void()>& callback);

  /// Within `run`: for a job's `cancelled`.
  [[nodiscard]] bool cancelled();
  [[nodiscard]] std::function<bool()> poll() {
    return [this] { return cancelled(); };
  }

 private:
  void without_gil(const std::function<void()>& work);
  void drop_gil();
  void take_gil();

  PyThreadState* thread_ = nullptr;
  std::chrono::steady_clock::time_point next_look_;
  std::exception_ptr raised_;
};

/// For `atexit`: stops the jobs of daemon threads, and waits for them. Their runs are saved.
void stop_all_calls();

/// Has a job to train, score or predict write its notices and downloads to standard error, or not.
void set_telling(HubOptions& hub, Notify& on_notice, bool quiet);

}  // namespace impel::python
