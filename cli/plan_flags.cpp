#include "plan_flags.h"

#include <fmt/ranges.h>

#include "download.h"
#include "quantities.h"
#include "ranks.h"
#include "running.h"

namespace impel::cli {
namespace {

// The one of an enumeration's first `count` values that has this name.
template <class Enum>
Enum parse_choice(const char* option, const std::string& word, int count) {
  std::vector<std::string_view> names;
  for (int i = 0; i < count; ++i) {
    names.push_back(name_of(static_cast<Enum>(i)));
    if (names.back() == word) return static_cast<Enum>(i);
  }
  throw Error(fmt::format("{}: '{}' is none of {}", option, word, fmt::join(names, ", ")));
}

void add_work(Arguments& arguments, PlanJob& job, nn::LoraOptions& lora) {
  TrainJob& work = job.work;
  arguments.heading("The job");
  arguments.text("--mode", "NAME", job.mode, "train (default), infer or decode");
  arguments.number("--batch-size", "N", work.options.batch_size, "Over all ranks");
  arguments.number("--seq-len", "TOKENS", job.length, "Default: 128");
  arguments.number("--image-size", "PIXELS", work.image.size, "Default: the model's own");
  arguments.number("--steps", "N", work.options.steps, "Default: 1000, or as the data takes");
  arguments.number("--lora", "RANK", lora.rank, "Train only an adapter of this rank");
  arguments.number("--micro-batch-size", "N", work.options.micro_batch_size,
                   "The samples that a rank runs at once. Default: as many as fit");
  arguments.text("--optimizer", "NAME", job.optimizer,
                 "adamw, sgd, lamb or lars. Default: as bench or train has it");
  add_memory(arguments, work.options.memory);
  arguments.heading("With data, as 'impel train' would take it");
  arguments.text("--data", "PATH", work.data, "Gives the shapes, the steps and the loader's pace");
  arguments.text("--val", "PATH", work.validation, "Validation data");
  arguments.number("--epochs", "N", work.options.epochs, "Default: the recipe's");

  arguments.flag("--freeze", work.freeze, "Train only the head");
  add_text_options(arguments, work.text, true);
}

void add_ranks(Arguments& arguments, PlanJob& job) {
  Parallelism& parallel = job.work.options.parallel;
  arguments.heading("Several ranks, none of which is started");
  arguments.number("--ranks", "N", job.ranks, "On this machine's device, or one for each --gpu");
  arguments.number("--gpus", "N", job.ranks, "The same, but on this machine they use its GPUs");
  arguments.number("--tensor-parallel", "K", parallel.tensor_parallel,
                   "Divide each layer of a language model among K ranks");
  add_gradient_options(arguments, parallel);
}

void add_hardware(Arguments& arguments, PlanJob& job) {
  arguments.heading("Cards that need not be here");
  arguments.text("--gpu", "NAME", job.gpu,
                 "Such as t4, a100-80gb or h100-sxm; --compare lists all");
  arguments.text("--catalogue", "FILE", job.catalogue, "More cards, or other figures and prices");
  arguments.heading("Comparing");
  arguments.flag("--compare", job.compare, "Rank this machine's devices and the catalogue's");
  arguments.add("--by", "WHAT", "time (default), cost or energy", [&job](const std::string& word) {
    job.rank_by = parse_choice<Ranking>("--by", word, 3);
  });
  arguments.number("--budget", "DOLLARS", job.budget, "The most that the job may cost");
  arguments.add(
      "--deadline", "TIME", "The longest that it may take, such as 45m or 12h",
      [&job](const std::string& word) { job.deadline = parse_duration("--deadline", word); });
  arguments.number("--kwh-price", "DOLLARS", job.dollars_per_kwh, "Default: 0.15");
}

}  // namespace

PlanFlags::PlanFlags(Arguments& arguments) : arguments_(arguments) {
  job.work.hub = hub_options(ModelFiles::AllButWeights);
  arguments.text("MODEL", "", job.work.model, fmt::format("{}; or a config.json", kAnyModel))
      .required();
  add_work(arguments, job, lora_);
  add_ranks(arguments, job);
  add_hardware(arguments, job);
  arguments.text("--html", "FILE", page_, "Write a page with the comparison and charts");
}

void PlanFlags::settle() {
  if (arguments_.given("--lora")) job.work.lora = lora_;
  for (const char* option :
       {"--val", "--freeze", "--text", "--prefix", "--max-length", "--target", "--task"}) {
    if (arguments_.given(option) && job.work.data.empty() && job.work.arrays.empty()) {
      throw Error(fmt::format("{} needs --data", option));
    }
  }
  compares = job.compare || arguments_.given("--by");
  job.scale = !page_.empty();
  job.compare = compares || job.scale;
  if (arguments_.given("--gpus")) {
    if (arguments_.given("--ranks")) throw Error("give either --gpus or --ranks");
    if (job.gpu.empty() && !compares) choose_gpus(job.work.options.execution);
  }
}

PlanReport PlanFlags::plan() const {
  PlanReport report = run_plan(job);
  if (!page_.empty()) save_plan_page(report, page_);
  return report;
}

}  // namespace impel::cli
