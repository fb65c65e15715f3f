#include <fmt/core.h>

#include "commands.h"
#include "download.h"
#include "impel/commands.h"
#include "json.h"

namespace impel::cli {
namespace {

constexpr const char* kExportExamples = R"(Examples:
  impel export runs/fashion --to fashion.onnx
  impel export microsoft/resnet-50 --to resnet.onnx --image-size 160
  impel export sentence-transformers/all-MiniLM-L6-v2 --to sentences.onnx --embed)";

int export_model(Arguments& arguments) {
  ExportJob job;
  bool json = false;
  arguments.text("MODEL", "", job.model, "A folder, a hub id or a built-in architecture")
      .required();
  arguments.text("--to,--out", "FILE", job.file, "The .onnx file to write").required();
  arguments.number("--opset", "N", job.opset, "From 18 to 23; by default 20");
  arguments.number("--image-size", "PIXELS", job.image_size,
                   "The height and width, if not the model's own");
  arguments.flag("--embed", job.embed, "Give embeddings rather than scores");
  arguments.number("--seed", "N", job.seed, "For a built-in architecture's random weights");
  arguments.flag("--json", json, "Write the result as JSON");
  if (!arguments.parse()) return 0;

  job.hub = hub_options(ModelFiles::All);
  job.on_notice = print_note;
  const ExportReport report = run_export(job);
  if (json) {
    print_json({{"out", job.file.string()},
                {"opset", report.opset},
                {"nodes", report.nodes},
                {"inputs", report.inputs},
                {"outputs", report.outputs}});
    return 0;
  }
  print_result(fmt::format("{}: opset {}, {} nodes", printable(job.file.string()), report.opset,
                           report.nodes));
  for (const std::string& input : report.inputs) print_result("input   " + input);
  for (const std::string& output : report.outputs) print_result("output  " + output);
  return 0;
}

}  // namespace

const Command kExport{"export", "Write a model as an ONNX file", kExportExamples, export_model};

}  // namespace impel::cli
