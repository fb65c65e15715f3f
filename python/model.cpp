// A model that is loaded once, and then asked many times.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <random>
#include <thread>

#include "arrays.h"
#include "bindings.h"
#include "call.h"
#include "generate.h"
#include "predict.h"
#include "running.h"

namespace impel::python {
namespace {

struct LoadOptionsByName {
  LoadOptionsByName() {
    cli::add_predicting_options(arguments, job);
    cli::add_quantize(arguments, quantize);
    cli::add_execution_options(arguments, job.options.execution);
  }

  cli::Arguments arguments{"predict"};
  PredictJob job;
  std::optional<nn::WeightFormat> quantize;
};

struct GenerateOptionsByName {
  GenerateOptionsByName() { cli::add_generating_options(arguments, options); }

  cli::Arguments arguments{"generate"};
  GenerateOptions options;
};

// A text, or a chat's roles and messages.
using Request = std::variant<std::string, std::vector<std::pair<std::string, std::string>>>;

Prompt prompt_for(const TextModel& text, const Request& request) {
  if (request.index() == 0) return text.prompt_for(std::get<0>(request));
  std::vector<ChatMessage> messages;
  for (const auto& [role, content] : std::get<1>(request)) messages.push_back({role, content});
  return chat_prompt(text.tokenizer, messages);
}

// Python indexes a text by its characters, each of which has one byte that continues none.
int64_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](uint8_t byte) { return (byte & 0xC0) != 0x80; });
}

nb::object to_dict(Prediction prediction) {
  using Kind = Prediction::Kind;
  for (TaggedSpan& span : prediction.spans) {
    span.begin = characters_in(std::string_view(prediction.input).substr(0, span.begin));
    span.end = span.begin + characters_in(span.text);
  }
  nb::object dict = from_json_text(to_json(prediction));
  if (prediction.kind == Kind::Label || prediction.kind == Kind::Embedding) {
    dict[prediction.kind == Kind::Label ? "probabilities" : "embedding"] =
        to_numpy(Tensor(prediction.values, {std::ssize(prediction.values)}));
  }
  return dict;
}

class Model {
 public:
  Model(const std::string& model, const Keywords& keywords, bool quiet) {
    LoadOptionsByName given;
    PredictJob& job = given.job;
    set_options(given.arguments, keywords);
    job.model = model;
    execution_ = job.options.execution;
    set_telling(job.hub, job.on_notice, quiet);
    job.hub.cancelled = job.options.cancelled = [this] { return call_->cancelled(); };
    Call call;
    model_ = in_turn(call, [&] {
      auto loaded = std::make_unique<LoadedModel>(job);
      if (given.quantize && !loaded->writes_text()) {
        throw Error(model +
                    ": does not write text, so leave quantize out, and see 'impel quantize'");
      }
      if (given.quantize) loaded->writer().model.quantize(*given.quantize);
      return loaded;
    });
  }

  [[nodiscard]] bool takes_text() const { return model_->takes_text(); }

  nb::list predict(const std::vector<std::filesystem::path>& files,
                   const std::vector<std::string>& texts, const std::optional<Array>& array,
                   const std::string& table, const std::optional<std::filesystem::path>& out) {
    const Tensor samples = array ? to_tensor(*array) : Tensor();
    const PredictInputs inputs{files, texts, samples, table, out.value_or("")};
    Call call;
    nb::list dicts;
    for (const Prediction& each : in_turn(call, [&] { return model_->predict(inputs); })) {
      dicts.append(to_dict(each));
    }
    return dicts;
  }

  nb::dict run(const Arrays& arrays) {
    const NamedArrays inputs = to_tensors(arrays);
    Call call;
    const NamedArrays outputs = in_turn(call, [&] {
      NamedArrays results = model_->run(inputs);
      for (const auto& [name, tensor] : results) std::ignore = tensor.bytes();  // Waits for a GPU.
      return results;
    });
    nb::dict dict;
    for (const auto& [name, tensor] : outputs) dict[name.c_str()] = to_numpy(tensor);
    return dict;
  }

  nb::object write(const std::vector<Request>& requests, const Keywords& keywords,
                   const std::optional<nb::callable>& on_text) {
    GenerateOptionsByName given;
    GenerateOptions& options = given.options;
    options.seed = std::random_device()();
    set_options(given.arguments, keywords);
    options.execution = execution_;
    Call call;
    options.cancelled = call.poll();
    if (on_text) {
      options.on_text = [&](size_t prompt, std::string_view text) {
        call.call_back([&] { (*on_text)(prompt, std::string(text)); });
      };
    }
    return to_python(in_turn(call, [&] {
      TextModel& text = model_->writer();
      std::vector<Prompt> prompts;
      prompts.reserve(requests.size());
      for (const Request& request : requests) prompts.push_back(prompt_for(text, request));
      cli::Json all = cli::Json::array();
      for (const Generation& each : generate(text.model, text.tokenizer, prompts, options)) {
        all.push_back(cli::json_of(each));
      }
      return all;
    }));
  }

 private:
  // Threads take turns. One that waits does not hold the GIL, and still answers Ctrl-C.
  template <class Work>
  std::invoke_result_t<Work> in_turn(Call& call, const Work& work) {
    if (holder_ == std::this_thread::get_id())
      throw Error("a model cannot be used from its own callback");
    return call.run([&] {
      std::unique_lock turn(mutex_, std::defer_lock);
      while (!turn.try_lock_for(std::chrono::milliseconds(100))) {
        if (call.cancelled()) throw Cancelled("stopped while waiting for another thread");
      }
      holder_ = std::this_thread::get_id();
      const std::shared_ptr<void> leave(nullptr, [&](void*) { holder_ = std::thread::id(); });
      call_ = &call;
      return work();
    });
  }

  std::timed_mutex mutex_;
  std::atomic<std::thread::id> holder_;
  Call* call_ = nullptr;  // The holder's.
  Execution execution_;
  std::unique_ptr<LoadedModel> model_;
};

}  // namespace

void bind_model(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Model>(module, "Model")
      .def(nb::init<const std::string&, const Keywords&, bool>())
      .def("takes_text", &Model::takes_text)
      .def("predict", &Model::predict, "files"_a, "texts"_a, "array"_a.none(), "table"_a,
           "out"_a.none())
      .def("run", &Model::run)
      .def("generate", &Model::write, "prompts"_a, "keywords"_a, "on_text"_a.none());

  const nb::object keywords = module.attr("KEYWORDS");
  keywords["load"] = keywords_of(LoadOptionsByName().arguments);
  keywords["generate"] = keywords_of(GenerateOptionsByName().arguments);
}

}  // namespace impel::python
