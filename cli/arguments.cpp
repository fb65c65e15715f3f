#include "arguments.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>

#include "console.h"

namespace impel::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  impel train cnn --data /usr/share/datasets/fashion-mnist --epochs 3 --out runs/fashion
  impel eval runs/fashion --data /usr/share/datasets/fashion-mnist
  impel predict runs/fashion shirt.png photos/
  impel bench cnn

'impel COMMAND --help' lists a command's options.)";

constexpr const char* kTrainExamples = R"(Examples:
  impel train cnn --data /usr/share/datasets/fashion-mnist --epochs 3 --out runs/fashion
  impel train cnn --data /usr/share/datasets/fashion-mnist --epochs 3 --out runs/fashion --resume
  impel train mlp --data digits/ --optimizer sgd --schedule cosine --epochs 50 --patience 5
  impel train runs/fashion --data more/ --lr 2e-4 --out runs/tuned

Ctrl-C saves and exits. The same command with --resume then goes on exactly.)";

constexpr const char* kEvalExamples = R"(Examples:
  impel eval runs/fashion --data /usr/share/datasets/fashion-mnist
  impel eval runs/fashion --data digits/train-images-idx3-ubyte --json)";

constexpr const char* kPredictExamples = R"(Examples:
  impel predict runs/fashion shirt.png boot.jpg
  impel predict runs/fashion photos/ --json)";

constexpr const char* kBenchExamples = R"(Examples:
  impel bench mlp
  impel bench cnn --mode infer --batch-size 1 --threads 1 --json)";

constexpr const char* kDevicesExamples = R"(Examples:
  impel devices
  impel devices --threads 1 --json)";

// CLI11 would read "010" as octal, and wrap or clamp what does not fit.
template <class T>
T parse_number(const std::string& flag, const std::string& text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range) {
    throw Error(fmt::format("{}: {} is out of range", flag, text));
  }
  if (error != std::errc{} || end != text.data() + text.size()) {
    const char* kind = std::is_floating_point_v<T> ? "a number"
                       : std::is_signed_v<T>       ? "a whole number"
                                                   : "a whole number from 0 up";
    throw Error(fmt::format("{}: '{}' is not {}", flag, text, kind));
  }
  return value;
}

// Adds options to one command, under the heading last set.
class Options {
 public:
  Options(CLI::App& app, const char* name, const char* summary, const char* examples)
      : command_(app.add_subcommand(name, summary)->footer(examples)) {}

  void heading(const char* text) { command_->option_defaults()->group(text); }
  [[nodiscard]] bool chosen() const { return command_->parsed(); }

  void flag(const char* name, bool& value, const char* help) {
    command_->add_flag(name, value, help);
  }

  CLI::Option* add(const char* name, const char* placeholder, const std::string& help,
                   const std::function<void(const std::string&)>& take) {
    // An empty value is most likely a shell variable that was never set.
    const auto checked = [=](const std::string& value) {
      if (value.empty()) throw Error(fmt::format("{} is empty", name));
      take(value);
    };
    return command_->add_option_function<std::string>(name, checked, help)
        ->type_name(placeholder)
        ->multi_option_policy(name[0] == '-' ? CLI::MultiOptionPolicy::TakeLast
                                             : CLI::MultiOptionPolicy::Throw);
  }

  template <class T>
  CLI::Option* text(const char* name, const char* placeholder, T& value, const std::string& help) {
    return add(name, placeholder, help, [&value](const std::string& given) { value = given; });
  }

  template <class T>
  void number(const char* name, const char* placeholder, T& value, const std::string& help) {
    add(name, placeholder, help,
        [name, &value](const std::string& given) { value = parse_number<T>(name, given); });
  }

  template <class T>
  void number(const char* name, const char* placeholder, std::optional<T>& value,
              const std::string& help) {
    add(name, placeholder, help,
        [name, &value](const std::string& given) { value = parse_number<T>(name, given); });
  }

  template <class T>
  CLI::Option* list(const char* name, const char* placeholder, std::vector<T>& values,
                    const char* help) {
    const auto take = [&values](const std::vector<std::string>& given) {
      values.assign(given.begin(), given.end());
    };
    return command_->add_option_function<std::vector<std::string>>(name, take, help)
        ->type_name(placeholder);
  }

  void common(Execution& execution, bool& json) {
    heading("Common options");
    text("--device", "NAME", execution.device, "auto (default), cpu or opencl[:N]");
    text("--precision", "NAME", execution.precision, "auto (default) or fp32");
    number("--threads", "N", execution.threads, "Default: every core that may be used");
    flag("--json", json, "Write the result as JSON");
    const auto print_passes = [&execution] {
      execution.on_pass = [](std::string_view pass, std::string_view graph) {
        write_error(fmt::format("=== {} ===\n{}\n", pass, graph));
      };
    };
    command_->add_flag_callback("--print-passes", print_passes,
                                "Write the graph to standard error after each compiler pass");
  }

 private:
  CLI::App* command_;
};

void add_train_data(Options& options, TrainJob& job) {
  options.heading("Data");
  options.text("--data", "PATH", job.data, "A folder of IDX files, or an images file")->required();
  options.text("--val", "PATH", job.validation,
               "Validation data. Default: the folder's t10k files, or else a fifth of the data");
  options.number("--classes", "N", job.classes, "Default: as many as the labels show");
  options.list("--labels", "A,B,...", job.labels, "The names of the classes")
      ->delimiter(',')
      ->allow_extra_args(false);
}

void add_train_updates(Options& options, TrainJob& job) {
  TrainOptions& run = job.options;
  options.heading("Training");
  options.number("--epochs", "N", run.epochs,
                 fmt::format("Default: {}, unless --steps is given", TrainJob::kDefaultEpochs));
  options.number("--steps", "N", run.steps, "End after this many updates");
  options.number("--batch-size", "N", run.batch_size, fmt::format("Default: {}", run.batch_size));
  options.number("--micro-batch-size", "N", run.micro_batch_size,
                 "Run at most this many samples at once, to save memory");
  options.text("--optimizer", "NAME", job.optimizer, "adamw (default), or sgd with momentum 0.9");
  options.number("--lr", "RATE", job.learning_rate,
                 "The peak learning rate. Default: 0.002, or 0.05 for sgd");
  options.text("--schedule", "NAME", job.schedule,
               "one-cycle (default), cosine, linear or constant");
  options.number("--warmup", "STEPS", job.warmup,
                 "Steps of rising rate. Default: 30% for one-cycle, or else none");
  options.number("--weight-decay", "RATE", job.weight_decay, "Default: 0.01, or 0 for sgd");
  options.number("--clip", "NORM", run.clip, "Limit the gradients' global norm");
  options.number("--seed", "N", run.seed, "Of the initial weights and the shuffling. Default: 0");
}

void add_train_saving(Options& options, TrainOptions& run) {
  options.heading("Saving");
  options.text("--out", "DIR", run.checkpoint.folder, "Default: a new folder, runs/MODEL-N");
  options.number("--checkpoint-every", "STEPS", run.checkpoint.every,
                 "Save this often, as well as after each epoch");
  options.flag("--resume", run.checkpoint.resume, "Go on with the run in --out");
  options.flag("--overwrite", run.checkpoint.overwrite, "Replace the run in --out");
  options.text("--monitor", "NAME", run.monitor,
               "What makes an epoch the best: accuracy (default) or loss");
  options.number("--patience", "EPOCHS", run.patience,
                 "Stop after this many epochs that are no better than the best");
  options.add("--keep", "WHICH", "Save the weights of the best (default) or the last epoch",
              [&run](const std::string& which) {
                if (which != "best" && which != "last") {
                  throw Error(fmt::format("--keep: '{}' is neither best nor last", which));
                }
                run.keep_best = which == "best";
              });
}

constexpr const char* kAnyModel = "mlp, cnn, or the folder of a trained model";
constexpr const char* kTrainedModel = "The folder of a trained model";

Options add_train(CLI::App& app, TrainJob& job, bool& json) {
  Options options(app, "train", "Train or fine-tune a model", kTrainExamples);
  options.text("MODEL", "", job.model, kAnyModel)->required();
  add_train_data(options, job);
  add_train_updates(options, job);
  add_train_saving(options, job.options);
  options.common(job.options.execution, json);
  return options;
}

Options add_eval(CLI::App& app, EvalJob& job, bool& json) {
  Options options(app, "eval", "Measure a model's loss and accuracy", kEvalExamples);
  options.text("MODEL", "", job.model, kTrainedModel)->required();
  options
      .text("--data", "PATH", job.data, "A folder, whose t10k files are read, or an images file")
      ->required();
  options.number("--batch-size", "N", job.options.batch_size,
                 fmt::format("Default: {}", job.options.batch_size));
  options.common(job.options.execution, json);
  return options;
}

Options add_predict(CLI::App& app, PredictJob& job, bool& json) {
  Options options(app, "predict", "Classify images", kPredictExamples);
  options.text("MODEL", "", job.model, kTrainedModel)->required();
  options.list("INPUT", "", job.inputs, "PNG and JPEG files, and folders of them")->required();
  options.number("--batch-size", "N", job.options.batch_size,
                 fmt::format("Default: {}", job.options.batch_size));
  options.common(job.options.execution, json);
  return options;
}

Options add_bench(CLI::App& app, BenchJob& job, bool& json) {
  Options options(app, "bench", "Time a model's step on random data", kBenchExamples);
  options.text("MODEL", "", job.model, kAnyModel)->required();
  options.text("--mode", "NAME", job.mode, "train (default) or infer");
  options.number("--batch-size", "N", job.batch_size, fmt::format("Default: {}", job.batch_size));
  options.number("--image-size", "N", job.image_size, "Default: 28, or the trained model's own");
  options.number("--steps", "N", job.steps, "How many to time. Default: a second's worth");
  options.number("--seed", "N", job.seed, "Of the weights and the data. Default: 0");
  options.common(job.execution, json);
  return options;
}

Options add_devices(CLI::App& app, DevicesJob& job, bool& json) {
  Options options(app, "devices", "List the devices and measure their speed", kDevicesExamples);
  options.common(job.execution, json);
  return options;
}

// A misspelt flag also leaves a required one missing, and is the better thing to name.
std::string explain(const CLI::App& app, const CLI::ParseError& error, std::string_view first) {
  const std::vector<CLI::App*> commands = app.get_subcommands();
  if (!commands.empty() && first != commands.front()->get_name()) {
    return fmt::format(
        "'{}' stands before the command, which must come first. See 'impel {} --help'.", first,
        commands.front()->get_name());
  }
  std::vector<std::string> unknown = app.remaining(true);
  std::erase(unknown, "--");
  const std::string cause = unknown.empty()
                                ? error.what()
                                : fmt::format("unknown {} '{}'",
                                              unknown.front().starts_with('-') ? "option"
                                              : commands.empty()               ? "command"
                                                                               : "argument",
                                              unknown.front());
  return fmt::format("{}. See 'impel {}--help'.", cause,
                     commands.empty() ? "" : commands.front()->get_name() + " ");
}

}  // namespace

std::optional<Request> parse_arguments(int argc, const char* const* argv) {
  CLI::App app("Impel trains and runs neural networks.", "impel");
  app.footer(kExamples)->require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.set_version_flag("--version", fmt::format("impel {}", version()));

  bool json = false;
  TrainJob train;
  EvalJob eval;
  PredictJob predict;
  BenchJob bench;
  DevicesJob devices;
  const Options train_options = add_train(app, train, json);
  const Options eval_options = add_eval(app, eval, json);
  const Options predict_options = add_predict(app, predict, json);
  const Options bench_options = add_bench(app, bench, json);
  const Options devices_options = add_devices(app, devices, json);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw Error(explain(app, error, argc > 1 ? argv[1] : ""));
  }

  if (train_options.chosen()) return Request{train, json};
  if (eval_options.chosen()) return Request{eval, json};
  if (predict_options.chosen()) return Request{predict, json};
  if (bench_options.chosen()) return Request{bench, json};
  if (devices_options.chosen()) return Request{devices, json};
  throw Error("give a command: train, eval, predict, bench or devices. See 'impel --help'.");
}

}  // namespace impel::cli
