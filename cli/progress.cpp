#include "progress.h"

#include <fmt/core.h>

#include "console.h"
#include "quantities.h"
#include "ranks.h"
#include "running.h"

namespace impel::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto kBarInterval = 100ms;
constexpr auto kFirstLineDelay = 1s;
constexpr auto kLineInterval = 10s;

std::string pace_of(const Progress& progress) {
  // Padded, so that the bar before it keeps its width.
  return fmt::format("{:.0f} samples/s {:>6} left", progress.samples_per_second,
                     format_duration(progress.seconds_left));
}

void note_fitting(const TrainPlan& plan, const TrainOptions& options) {
  constexpr std::array kRecomputed{"", "the activations that are cheap to make",
                                   "half of the activations", "nearly all activations"};
  std::string measures;
  if (plan.micro_batch_size > 0 && options.micro_batch_size == 0) {
    measures = fmt::format("runs {} at a time", counted(plan.micro_batch_size, "sample"));
  }
  if (plan.recompute != Recompute::None) {
    measures += fmt::format("{}recomputes {}", measures.empty() ? "" : " and ",
                            kRecomputed.at(static_cast<size_t>(plan.recompute)));
  }
  if (!measures.empty() && plan.steps_done > 0 && plan.recompute == Recompute::None) {
    print_note(fmt::format("memory  it {}", measures));  // The limit that led to it may be gone.
  } else if (!measures.empty()) {
    print_note(
        fmt::format("memory  to keep within {}, it {}", format_bytes(plan.memory_limit), measures));
  }
  if (plan.splits_statistics) {
    print_note(
        fmt::format("warning: batch norm sees {} at a time, not {}, which changes the result",
                    counted(plan.micro_batch_size, "sample"), plan.batch_size));
  }
}

}  // namespace

ProgressDisplay::ProgressDisplay(TrainJob& job) : job_(job), on_terminal_(terminal_columns() > 0) {
  job.on_setup = [this](const TrainSetup& setup) { setup_ = setup; };
  job.options.on_start = [this](const TrainPlan& plan) { start(plan); };
  job.options.on_step = [this](const Progress& progress) { step(progress); };
  job.options.on_epoch = [this](const Progress& progress, const Epoch& epoch) {
    end_epoch(progress, epoch);
  };
}

void ProgressDisplay::start(const TrainPlan& plan) {
  plan_ = plan;
  print_note(fmt::format("data    {} samples of {}; {} {}", setup_.train_samples,
                         printable(setup_.samples), setup_.validation_samples,
                         setup_.held_out ? "more held out for validation" : "for validation"));
  const bool trains_all = setup_.trained_parameters == setup_.parameters;
  print_note(fmt::format(
      "model   {}, {} parameters{}; task {}", setup_.architecture, setup_.parameters,
      trains_all ? "" : fmt::format(", of which {} are trained", setup_.trained_parameters),
      setup_.task));
  print_note(fmt::format("run     {}, {} of batch {}; {}, {} rate up to {}",
                         counted(plan.epochs, "epoch"), counted(plan.steps, "step"),
                         plan.batch_size, job_.optimizer, setup_.schedule, setup_.learning_rate));
  note_placement(plan.placement,
                 fmt::format("; {} of memory planned", format_bytes(plan.planned_bytes)));
  if (const std::string ranks = describe_ranks(plan.ranks, plan.tensor_parallel, plan.sharding);
      !ranks.empty()) {
    print_note(fmt::format("ranks   {}; the device and the memory are each one's", ranks));
  }
  note_fitting(plan, job_.options);
  const std::string resumed = plan.steps_done > 0
                                  ? fmt::format(", resumed at step {}", plan.steps_done)
                                  : ", which has no checkpoint yet, so the run starts at step 0";
  print_note(fmt::format("out     {}{}", setup_.folder.string(),
                         job_.options.checkpoint.resume ? resumed : ""));
  next_report_ = Clock::now() + (on_terminal_ ? 0s : kFirstLineDelay);
}

void ProgressDisplay::step(const Progress& progress) {
  if (Clock::now() < next_report_) return;
  next_report_ = Clock::now() + (on_terminal_ ? kBarInterval : kLineInterval);
  const std::string epoch = fmt::format("epoch {}/{}", progress.epoch, plan_.epochs);
  const std::string rest = fmt::format("loss {:.4f}  {}", progress.loss, pace_of(progress));
  if (on_terminal_) {
    const double share = static_cast<double>(progress.step) / static_cast<double>(plan_.steps);
    show_status(with_bar(epoch, share, fmt::format("{:3.0f}%  {}", 100 * share, rest)));
  } else {
    print_note(fmt::format("{}  step {}/{}  {}", epoch, progress.step, plan_.steps, rest));
  }
}

void ProgressDisplay::end_epoch(const Progress& progress, const Epoch& epoch) {
  const std::string line =
      fmt::format("epoch {}/{}  train loss {:.4f}  val {}", progress.epoch, plan_.epochs,
                  epoch.train_loss, summarize(epoch.validation.value()));
  print_note(on_terminal_ ? line : fmt::format("{}  {}", line, pace_of(progress)));
  next_report_ = Clock::now() + (on_terminal_ ? 0s : kLineInterval);
}

void ProgressDisplay::finish(const TrainResult& result) const {
  if (result.steps > plan_.steps_done) {
    print_note(fmt::format("waited for data {:.1f}% of the time; {} of memory at the peak; {} ({})",
                           100 * result.data_wait_share, format_bytes(result.peak_bytes),
                           format_energy(result.energy.joules), result.energy.source));
  }
  if (result.loss_scale) {
    print_note(fmt::format("skipped {} that overflowed fp16; the loss scale is {}",
                           counted(result.skipped_steps, "step"), *result.loss_scale));
  }
  note_fallbacks(fallbacks(result.plan.placement.device));
  if (result.ending == Ending::StoppedEarly) {
    print_note(fmt::format("stopped early: no better for {} after epoch {}",
                           counted(job_.options.patience, "epoch"), result.best_epoch));
  } else if (result.ending == Ending::Cancelled && result.steps == 0) {
    print_note("stopped before the first step, with nothing to save");
  } else if (result.ending == Ending::Cancelled) {
    print_note(fmt::format("stopped and saved at step {} of {}. To go on, add: --out {} --resume",
                           result.steps, plan_.steps, setup_.folder.string()));
  }
}

}  // namespace impel::cli
