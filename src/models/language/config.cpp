#include "models/language/config.h"

#include <algorithm>

namespace impel::language {
namespace {

struct Family {
  std::string_view name;
  std::string_view classes;  // How the names of transformers' classes begin.
  TransformerKind structure;
  void (*design)(const Config&, Design&);
};

constexpr Family kFamilies[] = {
    {"bert", "Bert", TransformerKind::Encoder, design_bert},
    {"distilbert", "DistilBert", TransformerKind::Encoder, design_distilbert},
    {"roberta", "Roberta", TransformerKind::Encoder, design_roberta},
    {"xlm-roberta", "XLMRoberta", TransformerKind::Encoder, design_roberta},
    {"gpt2", "GPT2", TransformerKind::Decoder, design_gpt2},
    {"llama", "Llama", TransformerKind::Decoder, design_llama},
    {"qwen2", "Qwen2", TransformerKind::Decoder, design_qwen2},
    {"t5", "T5", TransformerKind::EncoderDecoder, design_t5},
    {"m2m_100", "M2M100", TransformerKind::EncoderDecoder, design_m2m100},
};

constexpr std::pair<std::string_view, HeadKind> kClasses[] = {
    {"Model", HeadKind::None},
    {"ForSequenceClassification", HeadKind::Sequence},
    {"ForTokenClassification", HeadKind::Token},
    {"ForMaskedLM", HeadKind::MaskedToken},
    {"ForPreTraining", HeadKind::MaskedToken},
    {"ForCausalLM", HeadKind::NextToken},
    {"LMHeadModel", HeadKind::NextToken},
    {"ForConditionalGeneration", HeadKind::NextToken},
    {"WithLMHeadModel", HeadKind::NextToken},
};

const Family& family_of(const text::Field& type) {
  const auto* family = std::ranges::find(kFamilies, type.text(), &Family::name);
  if (family != std::end(kFamilies)) return *family;
  std::string known;
  for (const Family& each : kFamilies) known.append(known.empty() ? "" : ", ").append(each.name);
  type.unsupported(known);
}

std::optional<HeadKind> head_of(const text::Field& classes, const Family& family) {
  const bool is_encoder = family.structure == TransformerKind::Encoder;
  if (classes.is_null() || classes.size() == 0)
    return is_encoder ? HeadKind::None : HeadKind::NextToken;
  for (const auto& [ending, head] : kClasses) {
    if (classes.at(0).text() != std::string(family.classes).append(ending)) continue;
    if (is_encoder != (head == HeadKind::NextToken)) return head;
    if (head == HeadKind::None) return HeadKind::NextToken;
  }
  return std::nullopt;
}

std::string class_of(const Family& family, HeadKind head) {
  std::string name(family.classes);
  if (family.name == "gpt2") return name + "LMHeadModel";
  if (family.structure == TransformerKind::EncoderDecoder) return name + "ForConditionalGeneration";
  return name.append(std::ranges::find(kClasses, head, [](auto row) { return row.second; })->first);
}

ScoreKind scores_of(const text::Field& problem, size_t labels) {
  if (problem.is_null()) return labels == 1 ? ScoreKind::Numbers : ScoreKind::OneLabel;
  if (problem.text() == "regression") return ScoreKind::Numbers;
  if (problem.text() == "multi_label_classification") return ScoreKind::ManyLabels;
  if (problem.text() == "single_label_classification") return ScoreKind::OneLabel;
  problem.unsupported("regression, single_label_classification, multi_label_classification");
}

std::optional<nn::WeightFormat> weight_format_in(const Config& config) {
  const text::Field quantization = config["quantization_config"];
  if (!quantization.is_object() || quantization["quant_method"].text_or("") != "impel") {
    config.lack({"quantization_config"});
    return std::nullopt;
  }
  const text::Field format = quantization["format"];
  try {
    return nn::parse_weight_format(format.text());
  } catch (const Error&) {
    format.unsupported("bf16, int8, int4");
  }
}

}  // namespace

HeadKind usable_head(const Config& config) {
  const Family& family = family_of(config["model_type"]);
  return head_of(config["architectures"], family)
      .value_or(family.structure == TransformerKind::Encoder ? HeadKind::None
                                                             : HeadKind::NextToken);
}

Design read_design(const Config& config, const LanguageModelOptions& options) {
  const Family& family = family_of(config["model_type"]);
  const std::optional<nn::WeightFormat> format = weight_format_in(config);
  config.lack({"pruned_heads", "add_cross_attention"});
  const text::Field classes = config["architectures"];
  const std::optional<HeadKind> chosen = options.head ? options.head : head_of(classes, family);
  if (!chosen) classes.refuse("Impel lacks the head of {}", text::quote(classes.at(0).text()));
  const HeadKind head = *chosen;
  if ((family.structure == TransformerKind::Encoder) == (head == HeadKind::NextToken)) {
    fail("{}: a {} model {}", config["model_type"].source(), family.name,
         head == HeadKind::NextToken ? "is an encoder, which does not write text"
                                     : "only writes text; labelling and embedding take an encoder");
  }
  Design design{.info = {.family = std::string(family.name),
                         .structure = family.structure,
                         .head = head,
                         .weight_format = format},
                .architecture = class_of(family, head)};
  if (head == HeadKind::Sequence || head == HeadKind::Token) {
    const bool given = !options.labels.empty();
    design.info.labels = given ? options.labels : read_labels(config);
    const size_t count = design.info.labels.size();
    const ScoreKind usual = count == 1 ? ScoreKind::Numbers : ScoreKind::OneLabel;
    design.info.scores =
        options.scores.value_or(given ? usual : scores_of(config["problem_type"], count));
  }
  family.design(config, design);
  return design;
}

}  // namespace impel::language
