#include "running.h"

#include <fmt/core.h>

#include "by_class.h"
#include "input.h"
#include "json.h"

namespace impel::cli {

void add_text_options(Arguments& arguments, TextOptions& options, bool has_targets) {
  arguments.heading("Text and tables, where what is not given is inferred");
  arguments.list("--text", "COLUMN,...", options.text,
                 "The column of the texts, the two of a pair, or the language to read. For mlp, "
                 "the columns that are categories");
  if (has_targets) {
    arguments.list("--target", "COLUMN,...", options.target,
                   "The column of the labels or the answers, or the language to write");
    arguments.text("--task", "NAME", options.task,
                   "classify, multi-label, regress, tag, mask, continue, answer or translate");
  }
  arguments.text("--prefix", "TEXT", options.prefix, "Goes before each text, as T5's tasks do");
  arguments.number("--max-length", "TOKENS", options.max_length, "Longer texts are truncated");
}

void add_labels(Arguments& arguments, std::vector<std::string>& labels) {
  arguments.add_each("--labels", "A,B,...", "The names of the classes, or a .txt file of them",
                     [&labels](const std::string& word) {
                       if (!word.ends_with(".txt")) return labels.push_back(word);
                       for_each_line(word, [&](std::string_view line, int64_t /*number*/) {
                         if (!line.empty()) labels.emplace_back(line);
                       });
                     });
}

void add_onnx_options(Arguments& arguments, ImageOptions& image, bool with_size) {
  const auto add_numbers = [&](const char* name, std::vector<double>& values, const char* help) {
    arguments.add_each(name, "X,X,X", help, [name, &values](const std::string& word) {
      values.push_back(parse_number<double>(name, word));
    });
  };
  arguments.heading("For an ONNX model");
  add_numbers("--mean", image.mean, "Of each channel, for pixels from 0 to 1. Default: ImageNet's");
  add_numbers("--std", image.deviation, "Likewise");
  arguments.number("--resize", "PIXELS", image.resize,
                   "The shorter side before the central crop, or 0 to squeeze the whole picture");
  if (with_size)
    arguments.number("--image-size", "PIXELS", image.size, "If the file leaves it open");
}

void add_scoring_options(Arguments& arguments, EvalJob& job) {
  arguments.number("--batch-size", "N", job.options.batch_size, "The samples to run at once");
  arguments.number("--beams", "N", job.beams,
                   "Of the translations that BLEU is taken of. Default: 1");
  add_text_options(arguments, job.text, true);
  add_onnx_options(arguments, job.image, true);
  add_labels(arguments, job.labels);
  arguments.text("--tokenizer", "MODEL", job.tokenizer, "Default: tokenizer.json beside the file");
}

void add_quantize(Arguments& arguments, std::optional<nn::WeightFormat>& format) {
  arguments.add("--quantize", "FORMAT", "Hold a language model's weights as bf16, int8 or int4",
                [&format](const std::string& name) { format = nn::parse_weight_format(name); });
}

void add_execution_options(Arguments& arguments, Execution& execution) {
  arguments.heading("Common options");
  arguments.text("--device", "NAME", execution.device,
                 "auto (default), cpu, cuda[:N] or opencl[:N]");
  arguments.text("--precision", "NAME", execution.precision,
                 "auto (default), fp32, tf32, bf16 or fp16");
  arguments.number("--threads", "N", execution.threads, "Default: every core that may be used");
  arguments.flag("--deterministic", execution.deterministic,
                 "The same bits on every run, on a GPU too. It may be slower");
}

void add_common_options(Arguments& arguments, Execution& execution, bool& json) {
  add_execution_options(arguments, execution);
  arguments.flag("--json", json, "Write the result as JSON");
  arguments.action("--print-passes", "Write the graph to standard error after each compiler pass",
                   [&execution] {
                     execution.on_pass = [](std::string_view pass, std::string_view graph) {
                       write_error(fmt::format("=== {} ===\n{}\n", pass, graph));
                     };
                   });
}

std::string summarize(const Placement& placement) {
  const Device& device = placement.device;
  return fmt::format("{}{}, {}{}", device.name(),
                     device.is_gpu() ? "" : ", " + counted(device.threads(), "thread"),
                     name_of(placement.precision),
                     placement.deterministic ? ", deterministic" : "");
}

void note_placement(const Placement& placement, std::string_view more) {
  print_note(fmt::format("device  {}{}{}", summarize(placement),
                         placement.reason.empty() ? "" : fmt::format(" ({})", placement.reason),
                         more));
}

Json json_of(const Placement& placement) {
  return {{"device", placement.device.name()},
          {"device_reason", placement.reason.empty() ? Json() : Json(placement.reason)},
          {"threads", placement.device.threads()},
          {"precision", name_of(placement.precision)},
          {"deterministic", placement.deterministic},
          {"fallbacks", json_of(fallbacks(placement.device))}};
}

void note_fallbacks(const std::vector<Fallback>& taken) {
  for (const auto& [work, reason, count] : taken) {
    print_note(fmt::format("fallback, taken {}: {}: {}", counted(count, "time"), work, reason));
  }
}

Json json_of(const std::vector<Fallback>& taken) {
  Json list = Json::array();
  for (const auto& [work, reason, count] : taken) {
    list.push_back({{"work", work}, {"reason", reason}, {"count", count}});
  }
  return list;
}

std::string summarize(const Evaluation& evaluation) {
  std::string line = fmt::format("loss {:.4f}", evaluation.loss);
  for (const auto& [name, value] : evaluation.metrics) {
    const bool is_share = name == "accuracy" || name == "f1" || name == "exact_match";
    if (is_share) {
      line += fmt::format(", {} {:.2f}%", name, 100 * value);
    } else {
      // An error of 52,000 is not shown as 5.2e+04.
      line += value >= 1e3 && value < 1e12 ? fmt::format(", {} {:.0f}", name, value)
                                           : fmt::format(", {} {:.4g}", name, value);
    }
  }
  return line;
}

Json json_of(const Evaluation& evaluation, const Placement& placement) {
  Json json{{"samples", evaluation.samples}, {"loss", evaluation.loss}};
  for (const auto& [name, value] : evaluation.metrics) json[name] = value;
  json.update(json_of_classes(evaluation));
  json["device"] = placement.device.name();
  json["compute_precision"] = name_of(placement.precision);  // "precision" is the classes'.
  return json;
}

}  // namespace impel::cli
