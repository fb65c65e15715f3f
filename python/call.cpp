#include "call.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "download.h"

namespace impel::python {
namespace {

std::atomic<int> calls_at_work = 0;  // Those that do not hold the GIL.
std::atomic<std::thread::id> exiting_thread;

bool another_thread_exits() {
  const std::thread::id exiting = exiting_thread;
  return exiting != std::thread::id() && exiting != std::this_thread::get_id();
}

// Python ends a thread that asks for the GIL during its exit, by an unwinding that C++ cannot bear.
[[noreturn]] void wait_for_the_end() {
  while (true) pause();
}

}  // namespace

void set_options(cli::Arguments& arguments, const Keywords& keywords) {
  const std::vector<std::string> known = keywords_of(arguments);
  for (const auto& [keyword, values] : keywords) {
    if (std::ranges::count(known, keyword) == 0) {
      throw nb::type_error(("unexpected keyword argument '" + keyword + "'").c_str());
    }
    std::string flag = "--" + keyword;
    std::ranges::replace(flag, '_', '-');
    arguments.set(flag, values);
  }
}

std::vector<std::string> keywords_of(const cli::Arguments& arguments) {
  std::vector<std::string> keywords;
  for (const std::string& name : arguments.names()) {
    if (name.starts_with("--"))
      std::ranges::replace(keywords.emplace_back(name.substr(2)), '-', '_');
  }
  return keywords;
}

nb::object to_python(const cli::Json& json) {
  return from_json_text(json.dump(-1, ' ', false, cli::Json::error_handler_t::replace));
}

nb::object from_json_text(const std::string& text) {
  return nb::module_::import_("json").attr("loads")(nb::str(text.data(), text.size()));
}

void stop_all_calls() {
  exiting_thread = std::this_thread::get_id();
  const nb::gil_scoped_release unlocked;
  while (calls_at_work > 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

void Call::drop_gil() {
  [[maybe_unused]] static const int kForgetsAtFork =
      pthread_atfork(nullptr, nullptr, [] { calls_at_work = 0; });
  ++calls_at_work;
  thread_ = PyEval_SaveThread();
}

void Call::take_gil() try {
  --calls_at_work;
  PyEval_RestoreThread(thread_);
} catch (const abi::__forced_unwind&) {
  wait_for_the_end();
}

void Call::without_gil(const std::function<void()>& work) {
  std::exception_ptr failure;
  drop_gil();
  try {
    if (!another_thread_exits()) work();
  } catch (...) {
    failure = std::current_exception();
  }
  if (another_thread_exits()) {
    --calls_at_work;
    wait_for_the_end();
  }
  take_gil();
  if (failure && !raised_) std::rethrow_exception(failure);
}

void Call::call_back(const std::function<void()>& callback) {
  if (raised_ || another_thread_exits()) return;
  take_gil();
  try {
    callback();
  } catch (const abi::__forced_unwind&) {
    wait_for_the_end();
  } catch (...) {
    raised_ = std::current_exception();
  }
  drop_gil();
}

bool Call::cancelled() {
  // Another thread may hold the GIL for 5 ms, which is longer than many a step.
  constexpr std::chrono::milliseconds kInterval{100};
  if (std::chrono::steady_clock::now() >= next_look_) {
    call_back([] {
      if (PyErr_CheckSignals() != 0) nb::raise_python_error();
    });
    next_look_ = std::chrono::steady_clock::now() + kInterval;
  }
  return raised_ || another_thread_exits();
}

void set_telling(HubOptions& hub, Notify& on_notice, bool quiet) {
  hub = quiet ? HubOptions{.files = hub.files} : cli::hub_options(hub.files);
  on_notice = hub.on_notice;
}

}  // namespace impel::python
