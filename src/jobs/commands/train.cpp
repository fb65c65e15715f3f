#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/files.h"
#include "impel/random.h"
#include "jobs/agreement.h"
#include "jobs/commands/course.h"
#include "jobs/commands/model_names.h"
#include "jobs/commands/new_folder.h"
#include "jobs/commands/report/reporter.h"
#include "jobs/running.h"

namespace impel {
namespace {

constexpr double kNewHeadPace = 10;
constexpr std::array kOptimizers{"adamw", "sgd", "lamb", "lars"};
// LAMB's rate is a share of each weight's size, where AdamW's is absolute.
constexpr double kLambPace = 5;
// With this trust, the rate that suits SGD suits LARS, and so also the biases, which it leaves be.
constexpr double kLarsTrust = 0.02;

nn::Schedule make_schedule(const TrainJob& job, const Recipe& recipe, int64_t steps) {
  const int64_t warmup = job.warmup.value_or(std::min(recipe.warmup, steps / 10));
  if (warmup < 0 || warmup >= steps) {
    fail("the warm-up must be from 0 to {} steps, as the run has {}, not {}", steps - 1, steps,
         warmup);
  }
  if (job.schedule == "one-cycle") {
    nn::OneCycleOptions cycle;
    if (job.warmup) cycle.rise = static_cast<double>(warmup) / static_cast<double>(steps);
    return nn::one_cycle_schedule(steps, cycle);
  }
  const auto warmed = [&](const nn::Schedule& after) {
    return warmup == 0 ? after : nn::warmup_schedule(warmup, after);
  };
  if (job.schedule == "cosine") return warmed(nn::cosine_schedule(steps - warmup));
  if (job.schedule == "linear") return warmed(nn::linear_schedule(steps - warmup));
  if (job.schedule == "constant") return warmed(nn::constant_schedule());
  fail("there is no schedule '{}'. Use one-cycle, cosine, linear or constant.", job.schedule);
}

// Checks all that can be checked before the data is read.
TrainJob checked(TrainJob job) {
  if (std::ranges::count(kOptimizers, job.optimizer) == 0) {
    fail("there is no optimizer '{}'. Use adamw, sgd, lamb or lars.", job.optimizer);
  }
  if (const double rate = job.learning_rate.value_or(1);
      !std::isfinite(static_cast<float>(rate)) || rate <= 0) {
    fail("the learning rate must be a positive number, not {}", rate);
  }
  if (!job.labels.empty()) {
    if (job.classes && *job.classes != std::ssize(job.labels)) {
      fail("there are {} classes, but {} labels", *job.classes, job.labels.size());
    }
    job.classes = std::ssize(job.labels);
  }
  std::set<std::string> seen;
  for (const std::string& label : job.labels) {
    if (!seen.insert(label).second) fail("the label '{}' is given twice", label);
  }

  if (job.options.checkpoint.resume && job.options.checkpoint.folder.empty()) {
    fail("--resume needs --out, the folder of the run to go on with");
  }
  check_execution(job.options.execution);
  return job;
}

void follow(const Recipe& recipe, TrainJob& job) {
  const bool is_sgd = job.optimizer == "sgd" || job.optimizer == "lars";
  const double adaptive_rate = recipe.learning_rate * (job.optimizer == "lamb" ? kLambPace : 1);
  if (!job.learning_rate) job.learning_rate = is_sgd ? recipe.sgd_rate : adaptive_rate;
  if (!job.weight_decay) job.weight_decay = is_sgd ? 0 : recipe.weight_decay;
  if (job.schedule.empty()) job.schedule = recipe.schedule;
  TrainOptions& options = job.options;
  if (!options.epochs && !options.steps) options.epochs = recipe.epochs;
  if (!options.batch_size) options.batch_size = recipe.batch_size;
  if (!options.clip) options.clip = recipe.clip;
}

std::unique_ptr<nn::Optimizer> make_optimizer(const TrainJob& job, const Course& course) {
  const Recipe& recipe = course.recipe;
  const nn::Schedule schedule =
      make_schedule(job, recipe, count_steps(course.data.train->size(), job.options));
  if (job.optimizer == "sgd") {
    return std::make_unique<nn::SGD>(course.model->parameters(),
                                     nn::SGDOptions{.learning_rate = *job.learning_rate,
                                                    .momentum = 0.9,
                                                    .weight_decay = *job.weight_decay,
                                                    .schedule = schedule});
  }
  if (job.optimizer == "lars") {
    return std::make_unique<nn::LARS>(course.model->parameters(),
                                      nn::LARSOptions{.learning_rate = *job.learning_rate,
                                                      .weight_decay = *job.weight_decay,
                                                      .trust = kLarsTrust,
                                                      .schedule = schedule});
  }
  if (job.optimizer == "lamb") {
    return std::make_unique<nn::LAMB>(course.model->parameters(),
                                      nn::LAMBOptions{.learning_rate = *job.learning_rate,
                                                      .beta2 = recipe.beta2,
                                                      .weight_decay = *job.weight_decay,
                                                      .schedule = schedule});
  }
  nn::AdamWOptions options{.learning_rate = *job.learning_rate,
                           .beta2 = recipe.beta2,
                           .weight_decay = *job.weight_decay,
                           .schedule = schedule};
  if (recipe.decays_only_matrices) options.decays = nn::is_matrix;
  if (!course.new_head.empty()) {
    options.rate_scale = [&](const nn::NamedVariable& parameter) {
      const bool is_new =
          std::ranges::count(course.new_head, parameter.variable.id(), &Variable::id) > 0;
      return is_new ? kNewHeadPace : 1;
    };
  }
  return std::make_unique<nn::AdamW>(course.model->parameters(), options);
}

// Saved runs hold these very words; see the trainer's `settings_of`.
std::map<std::string, std::string> settings_of(const TrainJob& job, const TrainSetup& setup) {
  std::string start = is_built_in(job.model) ? "random weights" : job.model;
  if (path_exists(start)) start = std::filesystem::weakly_canonical(start).string();
  return {
      {"the model", setup.architecture},
      {"the starting point", start},
      {"the number of classes", std::to_string(setup.labels.size())},
      {"the class weights",
       job.balance_classes ? "balanced" : fmt::format("[{}]", fmt::join(job.class_weights, ", "))},
      {"the label smoothing",
       job.label_smoothing ? fmt::to_string(*job.label_smoothing) : "the default"},
      {"the optimizer", job.optimizer},
      {"the learning rate (--lr)", fmt::format("{}", *job.learning_rate)},
      {"the weight decay", fmt::format("{}", *job.weight_decay)},
      {"the schedule", job.schedule},
      {"the warm-up", job.warmup ? std::to_string(*job.warmup) : "the default"}};
}

}  // namespace

Preparation::Preparation(const TrainJob& given, double share) : job(checked(given)) {
  {
    const UseGenerator random{Generator(job.options.seed)};
    course = course_of(job);
  }
  follow(course.recipe, job);
  if (share < 1) {
    const auto part = [&](int64_t whole) {
      return static_cast<int64_t>(share * static_cast<double>(whole));
    };
    job.options.steps =
        std::max<int64_t>(part(count_steps(course.data.train->size(), job.options)), 1);
    if (job.warmup) job.warmup = std::min(part(*job.warmup), *job.options.steps - 1);
  }
  job.options.checkpoint.description = course.description;
  optimizer = make_optimizer(job, course);
}

TrainReport run_train(const TrainJob& job) { return run_share_of(job, 1); }

TrainReport run_share_of(const TrainJob& given, double share) {
  Preparation ready(given, share);
  const TrainJob& job = ready.job;
  Course& course = ready.course;

  TrainOptions options = job.options;
  std::optional<NewFolder> new_folder;
  TrainSetup& setup = course.setup;
  const ProcessGroup& group = options.parallel.group;
  agree(group, {{"--merge", job.merge ? "given" : "not given"}});
  Path& folder = options.checkpoint.folder;
  if (folder.empty() && group.rank() == 0) new_folder.emplace(setup.architecture);
  const std::string made = group.exchange(new_folder ? new_folder->path().string() : "").front();
  if (folder.empty()) folder = made;

  options.checkpoint.settings.merge(course.settings);
  options.checkpoint.settings.merge(settings_of(job, setup));

  setup.parameters = course.model->parameter_count();
  for (const Variable& variable : course.model->trainable()) {
    setup.trained_parameters += variable.shape().elements();
  }
  setup.train_samples = course.data.train->size();
  if (setup.validation_samples == 0) setup.validation_samples = course.data.validation->size();
  setup.learning_rate = *job.learning_rate;
  setup.schedule = job.schedule;
  setup.folder = options.checkpoint.folder;
  Reporter reporter(job, course);
  options.on_start = [&](const TrainPlan& plan) {
    reporter.start(plan);
    if (job.on_setup) job.on_setup(setup);
    if (job.options.on_start) job.options.on_start(plan);
  };
  options.on_step = [&](const Progress& progress) {
    reporter.count_step();
    if (job.options.on_step) job.options.on_step(progress);
  };
  TrainReport report{setup};
  try {
    report.result = train(*course.model, *ready.optimizer, course.task, course.data, options);
  } catch (const Diverged& error) {
    reporter.fail(error.what());
    throw;
  }
  if (report.result.validation) report.result.validation->labels = setup.labels;
  if (course.conclude && report.result.ending != Ending::Cancelled) course.conclude(report);
  reporter.finish(report.result);
  return report;
}

}  // namespace impel
