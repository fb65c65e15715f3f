#include "train.h"

#include <fmt/core.h>

#include <csignal>

#include "commands.h"
#include "json.h"
#include "profiling.h"
#include "progress.h"
#include "ranks.h"
#include "running.h"
#include "signals.h"
#include "training_flags.h"
#include "words.h"

namespace impel::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  impel train cnn --data /usr/share/datasets/fashion-mnist --epochs 3 --out runs/fashion
  impel train cnn --data /usr/share/datasets/fashion-mnist --epochs 3 --out runs/fashion --resume
  impel train mlp --data digits/ --optimizer sgd --schedule cosine --epochs 50 --patience 5
  impel train timm/resnet18.a1_in1k --data photos/ --out runs/photos
  impel train unet --data scans/ --labels membrane,cell
  impel train mlp --data housing.csv --target median_house_value
  impel train distilbert/distilbert-base-uncased --data reviews.csv --out runs/reviews
  impel train HuggingFaceTB/SmolLM2-135M-Instruct --data chats.jsonl --lora 8
  impel train gpt-tiny --data shakespeare.txt --steps 2000
  impel train transformer --data multi30k/ --text en --target de
  impel train gpt2 --data corpus.txt --gpus 8 --shard weights

Defaults follow a recipe for each kind of model, and the run prints those that it takes.
Ctrl-C saves and exits. The same command with --resume then goes on exactly.)";

std::string_view name_of(Ending ending) {
  if (ending == Ending::Finished) return "finished";
  return ending == Ending::StoppedEarly ? "stopped_early" : "interrupted";
}

void print(const TrainJob& job, const TrainReport& report, bool json) {
  const TrainResult& result = report.result;
  const std::string folder = report.setup.folder.string();
  if (json) {
    print_json(json_of(report));
  } else if (result.ending != Ending::Cancelled) {
    const int64_t epoch = job.options.keep_best ? result.best_epoch : std::ssize(result.history);
    print_result(fmt::format("{}: epoch {}, val {}; {} in {}", printable(folder), epoch,
                             summarize(result.validation.value()),
                             counted(result.steps - result.plan.steps_done, "step"),
                             format_duration(result.seconds)));
  }
}

int run(Arguments& arguments) {
  TrainingFlags flags(arguments);
  TrainJob& job = flags.job;
  bool json = false;
  add_folder_options(arguments, job.options.checkpoint);
  Ranks ranks(arguments, job.options.parallel, true);
  Profiling profiling(arguments, job.options.execution);
  add_common_options(arguments, job.options.execution, json);
  if (!arguments.parse()) return 0;
  flags.settle();
  job.command = command_to_repeat(arguments);
  if (const auto status = ranks.launch(job.options.execution)) return *status;

  catch_stop_signals();
  job.hub.cancelled = job.options.cancelled = [] { return stop_signal() != 0; };
  ProgressDisplay display(job);
  const TrainReport report = run_train(job);
  display.finish(report.result);
  print(job, report, json);
  profiling.finish(report.result.plan.placement);
  if (report.result.ending != Ending::Cancelled) return 0;
  return status_for(stop_signal() != 0 ? stop_signal() : SIGTERM);  // Another rank may have had it.
}

}  // namespace

void add_folder_options(Arguments& arguments, CheckpointOptions& saving) {
  arguments.text("--out", "DIR", saving.folder, "Default: a new folder, runs/MODEL-N");
  arguments.flag("--resume", saving.resume, "Go on with the run in --out");
  arguments.flag("--overwrite", saving.overwrite, "Replace the run in --out");
}

std::string command_to_repeat(const Arguments& arguments) {
  return "impel " +
         shell_line(without(arguments.words(), {"--resume", "--overwrite", "--json"}, {"--out"}));
}

Json json_of(const TrainReport& report) {
  const TrainResult& result = report.result;
  const Placement& placement = result.plan.placement;
  Json object{{"status", name_of(result.ending)},
              {"out", report.setup.folder.string()},
              {"task", report.setup.task},
              {"labels", report.setup.labels},
              {"truncated", report.setup.truncated},
              {"epochs", result.history.size()},
              {"best_epoch", result.best_epoch},
              {"steps", result.steps},
              {"skipped_steps", result.skipped_steps},
              {"loss_scale", json_of(result.loss_scale)},
              {"seconds", result.seconds},
              {"data_wait_share", result.data_wait_share},
              {"train_loss", result.train_loss},
              {"val", result.validation ? json_of(*result.validation, placement) : Json()},
              {"planned_bytes", result.plan.planned_bytes},
              {"peak_bytes", result.peak_bytes},
              {"micro_batch_size", result.plan.micro_batch_size},
              {"recompute", impel::name_of(result.plan.recompute)},
              {"ranks", result.plan.ranks},
              {"tensor_parallel", result.plan.tensor_parallel},
              {"sharding", impel::name_of(result.plan.sharding)},
              {"joules", result.energy.joules},
              {"energy_source", result.energy.source}};
  object.update(json_of(placement));
  return object;
}

const Command kTrain{"train", "Train or fine-tune a model", kExamples, run, true};

}  // namespace impel::cli
