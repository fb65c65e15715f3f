#include "call.h"

#include <algorithm>

#include "download.h"

namespace impel::python {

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

void Call::call_back(const std::function<void()>& callback) {
  if (raised_) return;
  const nb::gil_scoped_acquire locked;
  try {
    callback();
  } catch (const nb::python_error&) {
    raised_ = std::current_exception();
  }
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
  return raised_ != nullptr;
}

void set_telling(HubOptions& hub, Notify& on_notice, bool quiet) {
  hub = quiet ? HubOptions{.files = hub.files} : cli::hub_options(hub.files);
  on_notice = hub.on_notice;
}

}  // namespace impel::python
