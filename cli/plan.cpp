#include "commands.h"
#include "json.h"
#include "plan_command.h"
#include "plan_flags.h"
#include "plan_output.h"
#include "running.h"

namespace impel::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  impel plan gpt2 --batch-size 8 --seq-len 512
  impel plan gpt2 --data book.txt --batch-size 8 --ranks 4 --memory 2GiB
  impel plan timm/resnet18.a1_in1k --data photos/ --epochs 20 --compare --deadline 1h
  impel plan llama/config.json --gpu a100-80gb --lora 8 --seq-len 2048 --batch-size 16
  impel plan bert-large --gpu v100-32gb --ranks 1024 --batch-size 65536 --html plan.html

It compiles the real step, and downloads no weights. Prices are assumptions: change them with
--catalogue and --kwh-price.)";

int run(Arguments& arguments) {
  PlanFlags flags(arguments);
  bool json = false;
  add_common_options(arguments, flags.job.work.options.execution, json);
  if (!arguments.parse()) return 0;
  flags.settle();

  const PlanReport report = flags.plan();
  const std::string command = train_command(arguments.words(), flags.job, report);
  if (json) {
    print_json(json_of(report, command));
  } else {
    print_plan(report, command, flags.compares);
  }
  return 0;
}

}  // namespace

const Command kPlan{"plan", "Predict a job's time, memory, energy and cost", kExamples, run};

}  // namespace impel::cli
