#include "predict.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "commands.h"
#include "download.h"
#include "input.h"
#include "json.h"
#include "running.h"

namespace impel::cli {
namespace {

using Kind = Prediction::Kind;

constexpr const char* kExamples = R"(Examples:
  impel predict runs/fashion shirt.png boot.jpg
  impel predict runs/fashion photos/ --json
  impel predict runs/prices new-houses.csv --out priced.csv
  impel predict runs/reviews "A joy from start to finish."
  impel predict runs/reviews new-reviews.csv --json
  impel predict sentence-transformers/all-MiniLM-L6-v2 - --json < lines.txt)";

std::string columns_of(const Prediction& prediction) {
  if (prediction.kind == Kind::Label) {
    return fmt::format("{}\t{:.4f}", printable(prediction.label), prediction.score);
  }
  if (prediction.kind == Kind::Values || prediction.kind == Kind::Embedding) {
    return fmt::format("{}", fmt::join(prediction.values, "\t"));
  }
  if (prediction.kind == Kind::Mask) return printable(prediction.mask.string());
  std::vector<std::string> found = prediction.labels;
  for (const Detection& each : prediction.boxes) {
    found.push_back(
        fmt::format("{} {:.2f} [{:.0f}]", each.label, each.score, fmt::join(each.box, ", ")));
  }
  for (const TaggedSpan& span : prediction.spans)
    found.push_back(fmt::format("{}: {}", span.label, span.text));
  return printable(fmt::format("{}", fmt::join(found, " | ")));
}

void print(const Prediction& prediction, const Device& device, bool json, bool has_out) {
  if (json) {
    const auto taken = fallbacks(device);
    if (taken.empty()) return print_result(to_json(prediction));
    Json object = Json::parse(to_json(prediction));
    object["fallbacks"] = json_of(taken);
    print_json(object);
  } else if (prediction.csv.empty()) {
    print_result(fmt::format("{}\t{}", printable(prediction.input), columns_of(prediction)));
  } else if (!has_out) {
    write_result(prediction.csv);
  }
}

// What looks like the name of a file is one, so that a slip in it is not labelled as a text.
void add_input(PredictJob& job, const std::string& input) {
  const std::filesystem::path path(input);
  std::error_code absent;
  constexpr std::array kExtensions{".txt",    ".md",  ".csv", ".tsv",  ".tab", ".json", ".jsonl",
                                   ".ndjson", ".png", ".jpg", ".jpeg", ".npy", ".npz"};
  const bool has_extension = std::ranges::any_of(kExtensions, [&](const char* extension) {
    return strcasecmp(extension, path.extension().c_str()) == 0;
  });
  const bool is_a_path = std::filesystem::is_directory(path.parent_path(), absent);
  if (input == "-") {
    if (!job.text.text.empty())
      throw Error("standard input is read as lines; give a table as a file");
    for_each_line(input, [&](std::string_view line, int64_t /*number*/) {
      job.inputs.texts.emplace_back(line);
    });
  } else if (has_extension || is_a_path || std::filesystem::exists(path, absent)) {
    job.inputs.files.push_back(path);
  } else {
    job.inputs.texts.push_back(input);
  }
}

int run(Arguments& arguments) {
  PredictJob job{.hub = hub_options(ModelFiles::All), .on_notice = print_note};
  std::vector<std::string> inputs;
  bool json = false;
  arguments.text("MODEL", "", job.model, kTrainedModel).required();
  arguments
      .list(
          "INPUT", "", inputs,
          "Images, and folders of them. Or texts, files of lines, tables, and - for standard input")
      .required();
  arguments.text(
      "--out", "PATH", job.inputs.out,
      "The CSV file for a table's rows, or the folder for masks and overlays (default: in runs/)");
  add_predicting_options(arguments, job);
  add_common_options(arguments, job.options.execution, json);
  if (!arguments.parse()) return 0;
  for (const std::string& input : inputs) add_input(job, input);

  int status = 0;
  job.on_unreadable = [&](const Error& error) {
    print_error(error.what());
    status = kWrongInput;
  };
  Placement placement;
  job.options.execution.on_placed = [&](const Placement& chosen) { placement = chosen; };
  // If no input can be read, no device is used, and the errors are all there is to say.
  bool first = true;
  run_predict(job, [&](const Prediction& prediction) {
    if (std::exchange(first, false)) note_placement(placement);
    print(prediction, placement.device, json, !job.inputs.out.empty());
  });
  note_fallbacks(fallbacks(placement.device));
  return status;
}

}  // namespace

void add_predicting_options(Arguments& arguments, PredictJob& job) {
  arguments.number("--batch-size", "N", job.options.batch_size, "The samples to run at once");
  add_text_options(arguments, job.text, false);
  arguments.flag("--embed", job.embed,
                 "Give each text's or picture's embedding, as a model with no labels does");
  add_onnx_options(arguments, job.image, true);
  add_labels(arguments, job.labels);
  arguments.text("--tokenizer", "MODEL", job.tokenizer, "Default: tokenizer.json beside the file");
  arguments.number("--threshold", "SCORE", job.threshold,
                   "That a box must pass. Default: 0.25 for a YOLO, 0.5 for an R-CNN");
  arguments.number("--overlap", "IOU", job.overlap,
                   "Above which the worse of two boxes is dropped. Default: 0.45");
}

const Command kPredict{"predict",
                       "Give labels or values for images, tables and texts, or embed texts",
                       kExamples, run};

}  // namespace impel::cli
