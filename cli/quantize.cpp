#include <fmt/core.h>

#include "commands.h"
#include "download.h"
#include "json.h"
#include "running.h"

namespace impel::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  impel quantize openai-community/gpt2 --out models/gpt2-int8 --data book.txt
  impel quantize HuggingFaceTB/SmolLM2-135M-Instruct --format int4 --out models/small
  impel quantize runs/photos --data photos/ --out photos-int8.onnx

A language model has its weights quantised, and stays a folder. Any other becomes an ONNX file in
QDQ form, whose activations are quantised too.)";

void print(const QuantizeJob& job, const QuantizeReport& report, const Placement& placement,
           bool json) {
  if (json) {
    Json object{{"out", job.out.string()},
                {"format", name_of(job.format)},
                {"bytes_before", report.bytes_before},
                {"bytes_after", report.bytes_after}};
    if (report.before) object["before"] = json_of(*report.before, placement);
    if (report.after) object["after"] = json_of(*report.after, placement);
    return print_json(object);
  }
  const auto print_row = [](std::string_view name, int64_t bytes,
                            const std::optional<Evaluation>& quality) {
    print_result(fmt::format("{:<6}{:>10}{}", name, format_bytes(bytes),
                             quality ? "  " + summarize(*quality) : ""));
  };
  print_row("f32", report.bytes_before, report.before);
  print_row(name_of(job.format), report.bytes_after, report.after);
  print_result(printable(job.out.string()));
  if (!report.after) print_note("give --data to see what it has cost in quality");
}

int run(Arguments& arguments) {
  QuantizeJob job{.eval = {.hub = hub_options(ModelFiles::All), .on_notice = print_note}};
  EvalJob& eval = job.eval;
  bool json = false;
  arguments.text("MODEL", "", eval.model, kTrainedModel).required();
  arguments.text("--out", "PATH", job.out, "A new folder, or a new .onnx file").required();
  arguments.add("--format", "NAME", "int8 (default), or for a language model bf16 or int4",
                [&](const std::string& name) { job.format = nn::parse_weight_format(name); });
  arguments.text("--data", "PATH", eval.data, "As for eval: the model is scored before and after");
  arguments.text("--calibrate", "PATH", job.calibration,
                 "Typical samples, for the range of activations. Default: --data");
  add_scoring_options(arguments, eval);
  add_common_options(arguments, eval.options.execution, json);
  if (!arguments.parse()) return 0;

  Placement placement;
  eval.options.execution.on_placed = [&](const Placement& chosen) { placement = chosen; };
  const QuantizeReport report = run_quantize(job);
  print(job, report, placement, json);
  return 0;
}

}  // namespace

const Command kQuantize{"quantize", "Make a model smaller and faster, and see what that costs",
                        kExamples, run};

}  // namespace impel::cli
