// The jobs that are done in one call.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"
#include "call.h"
#include "plan_command.h"
#include "plan_flags.h"
#include "plan_output.h"
#include "progress.h"
#include "running.h"
#include "train.h"
#include "training_flags.h"

namespace impel::python {
namespace {

struct TrainOptionsByName {
  TrainOptionsByName() {
    cli::add_folder_options(arguments, flags.job.options.checkpoint);
    cli::add_execution_options(arguments, flags.job.options.execution);
  }

  cli::Arguments arguments{"train"};
  cli::TrainingFlags flags{arguments};
};

struct EvalOptionsByName {
  EvalOptionsByName() {
    arguments.text("--data", "PATH", job.data, "");
    cli::add_scoring_options(arguments, job);
    cli::add_execution_options(arguments, job.options.execution);
  }

  cli::Arguments arguments{"eval"};
  EvalJob job;
};

struct PlanOptionsByName {
  PlanOptionsByName() { cli::add_execution_options(arguments, flags.job.work.options.execution); }

  cli::Arguments arguments{"plan"};
  cli::PlanFlags flags{arguments};
};

void add_epoch_callback(TrainOptions& options, const nb::callable& on_epoch, Call& call) {
  const auto placement = std::make_shared<Placement>();
  options.execution.on_placed = [placement](const Placement& chosen) { *placement = chosen; };
  options.on_epoch = [&, placement, shown = options.on_epoch](const Progress& progress,
                                                              const Epoch& epoch) {
    if (shown) shown(progress, epoch);
    const cli::Json json{{"epoch", progress.epoch},
                         {"step", progress.step},
                         {"train_loss", epoch.train_loss},
                         {"val", cli::json_of(epoch.validation.value(), *placement)}};
    call.call_back([&] { on_epoch(to_python(json)); });
  };
}

nb::object train_model(const std::string& model, const Arrays& arrays, const Keywords& keywords,
                       const std::optional<nb::callable>& on_epoch, bool quiet) {
  TrainOptionsByName given;
  TrainJob& job = given.flags.job;
  given.arguments.set("MODEL", {model});
  set_options(given.arguments, keywords);
  given.flags.settle();
  job.arrays = to_tensors(arrays);
  job.command =
      cli::command_to_repeat(given.arguments) + (arrays.empty() ? "" : " --data ARRAYS.npz");

  Call call;
  set_telling(job.hub, job.on_notice, quiet);
  job.hub.cancelled = job.options.cancelled = call.poll();
  std::optional<cli::ProgressDisplay> display;
  if (!quiet) display.emplace(job);
  if (on_epoch) add_epoch_callback(job.options, *on_epoch, call);
  std::string folder;
  try {
    return to_python(call.run([&] {
      const TrainReport report = run_train(job);
      if (display) display->finish(report.result);
      if (report.result.steps > 0) folder = report.setup.folder;
      return cli::json_of(report);
    }));
  } catch (const nb::python_error& raised) {
    if (!folder.empty()) raised.value().attr("add_note")("The run is saved in " + folder);
    throw;
  }
}

nb::object evaluate_model(const std::string& model, const Arrays& arrays, const Keywords& keywords,
                          bool quiet) {
  EvalOptionsByName given;
  EvalJob& job = given.job;
  set_options(given.arguments, keywords);
  job.model = model;
  job.arrays = to_tensors(arrays);

  Call call;
  set_telling(job.hub, job.on_notice, quiet);
  job.hub.cancelled = job.options.cancelled = call.poll();
  Placement placement;
  job.options.execution.on_placed = [&](const Placement& chosen) { placement = chosen; };
  const Evaluation evaluation = call.run([&] { return run_eval(job); });
  return to_python(cli::json_of(evaluation, placement));
}

nb::object plan_job(const std::string& model, const Arrays& arrays, const Keywords& keywords,
                    bool quiet) {
  PlanOptionsByName given;
  TrainJob& work = given.flags.job.work;
  given.arguments.set("MODEL", {model});
  set_options(given.arguments, keywords);
  work.arrays = to_tensors(arrays);
  given.flags.settle();

  Call call;
  set_telling(work.hub, work.on_notice, quiet);
  work.hub.cancelled = work.options.cancelled = call.poll();
  const PlanReport report = call.run([&] { return given.flags.plan(); });
  return to_python(
      cli::json_of(report, cli::train_command(given.arguments.words(), given.flags.job, report)));
}

}  // namespace

void bind_jobs(nb::module_& module) {
  using namespace nb::literals;
  module.def("train", train_model, "model"_a, "arrays"_a, "keywords"_a, "on_epoch"_a.none(),
             "quiet"_a);
  module.def("evaluate", evaluate_model);
  module.def("plan", plan_job);

  const nb::object keywords = module.attr("KEYWORDS");
  keywords["train"] = keywords_of(TrainOptionsByName().arguments);
  keywords["evaluate"] = keywords_of(EvalOptionsByName().arguments);
  keywords["plan"] = keywords_of(PlanOptionsByName().arguments);
}

}  // namespace impel::python
