#include "distributed/jobs.h"

#include <cmath>

#include "base/random_bits.h"
#include "distributed/ranks.h"
#include "impel/language_model.h"
#include "impel/models.h"
#include "impel/nn/layers.h"
#include "impel/ops.h"
#include "impel/random.h"
#include "impel/sequences.h"

namespace impel::test {
namespace {

constexpr int64_t kSamples = 31;
constexpr int64_t kValidation = 13;
constexpr int64_t kBatch = 10;
constexpr int64_t kVocabulary = 53;
constexpr int64_t kClassCount = 3;

// All have dropout wherever their families do.
const std::map<std::string, std::string>& configs() {
  static const std::map<std::string, std::string> all{
      {"gpt", R"({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "vocab_size": 53,
          "n_positions": 32, "n_embd": 32, "n_layer": 2, "n_head": 4, "bos_token_id": 0,
          "eos_token_id": 0, "attn_pdrop": 0.2, "resid_pdrop": 0.1, "embd_pdrop": 0.1})"},
      {"bert", R"({"model_type": "bert", "architectures": ["BertForSequenceClassification"],
          "vocab_size": 53, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4,
          "intermediate_size": 68, "max_position_embeddings": 32, "hidden_dropout_prob": 0.1,
          "attention_probs_dropout_prob": 0.1, "id2label": {"0": "a", "1": "b", "2": "c"}})"},
      {"llama", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 53,
          "hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 1,
          "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 32,
          "attention_dropout": 0.1})"},
      {"t5", R"({"model_type": "t5", "architectures": ["T5ForConditionalGeneration"],
          "vocab_size": 53, "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4,
          "dropout_rate": 0.1, "decoder_start_token_id": 0, "feed_forward_proj": "gated-gelu"})"}};
  return all;
}

DatasetPtr pictures(int64_t samples, int64_t side) {
  const Tensor labels = remainder(arange(samples), kClassCount);
  const Tensor shade = reshape(cast(labels, DType::F32), {samples, 1, 1, 1}) * 0.3;
  return make_dataset({normal({samples, 1, side, side}) + shade, labels});
}

DatasetPtr sentences(int64_t samples) {
  std::vector<std::vector<int32_t>> rows(samples);
  std::vector<int64_t> labels;
  for (std::vector<int32_t>& row : rows) {
    const uint64_t key = random_bits(samples, labels.size());
    row.resize(2 + key % 11);
    for (size_t i = 0; i < row.size(); ++i) row[i] = 1 + random_bits(key, i) % (kVocabulary - 1);
    labels.push_back(row[0] % kClassCount);
  }
  return make_sequence_dataset(rows, labels, 0);
}

DatasetPtr passages(int64_t samples) {
  const Tensor ids = random_integers({samples, 9}, 1, kVocabulary, DType::I64);
  return make_dataset({slice(ids, 1, 0, 8), slice(ids, 1, 1, 9)});
}

std::unique_ptr<nn::Module> normalized_network() {
  auto model = std::make_unique<nn::Sequential>();
  // A bias here would have only rounding for a gradient, which Adam would magnify.
  model->add(nn::Conv2d(1, 6, 3, {}, nn::Bias::No));
  model->add(nn::BatchNorm(6));
  model->add([](const Tensor& x) { return flatten(gelu(x), 1); });
  model->add(nn::Dropout(0.2));
  model->add(nn::Linear(6 * 6 * 6, 7));
  model->add(nn::Linear(7, kClassCount));
  return model;
}

std::unique_ptr<nn::Optimizer> optimizer_for(const nn::Module& model, const std::string& rule) {
  const nn::NamedVariables all = model.parameters();
  if (rule == "adamw") return std::make_unique<nn::AdamW>(all);
  if (rule == "lamb")
    return std::make_unique<nn::LAMB>(all, nn::LAMBOptions{.learning_rate = 5e-3});
  if (rule == "sgd") {
    return std::make_unique<nn::SGD>(all, nn::SGDOptions{.learning_rate = 0.02, .momentum = 0.9});
  }
  return std::make_unique<nn::LARS>(
      all, nn::LARSOptions{.learning_rate = 0.02, .weight_decay = 1e-3, .trust = 0.02});
}

}  // namespace

SmallJob::SmallJob(const std::string& name, const std::string& rule, bool lora)
    : task{.metrics = {accuracy(), f1()}, .confusion = true},
      options{.steps = 20, .batch_size = kBatch, .seed = 3, .clip = 1, .keep_best = false} {
  const UseGenerator random{Generator(11)};
  options.execution = {.device = "cpu", .threads = 1};
  if (!configs().contains(name)) {
    const int64_t side = name == "cnn" && runs_everything() ? 28 : 8;
    model =
        name == "cnn" ? make_model({"cnn", {1, side, side}, kClassCount}) : normalized_network();
    data = {pictures(kSamples, side), pictures(kValidation, side)};
  } else {
    auto text = std::make_unique<LanguageModel>(LanguageModel::from_config(configs().at(name)));
    if (lora) nn::add_lora(*text, {.rank = 4, .dropout = 0.1});
    task.forward = [name, network = text.get()](const Tensors& in) {
      if (name == "bert") return network->forward({in[0], in[1]});
      return network->forward({.ids = in[0], .decoder_ids = name == "t5" ? in[0] : Tensor()});
    };
    model = std::move(text);
    const auto samples = name == "bert" ? sentences : passages;
    data = {samples(kSamples), samples(kValidation)};
  }
  optimizer = optimizer_for(*model, rule);
}

TrainResult SmallJob::train() {
  // The trainer gives the mean over the epoch so far, in which every sample counts the same.
  double sum_before = 0;
  options.on_step = [&](const Progress& progress) {
    const int64_t before = (progress.step - 1) % (kSamples / kBatch + 1) * kBatch;
    const int64_t now = std::min(before + kBatch, kSamples);
    const double sum = progress.loss * static_cast<double>(now);
    losses.push_back((sum - (before == 0 ? 0 : sum_before)) / static_cast<double>(now - before));
    sum_before = sum;
  };
  return impel::train(*model, *optimizer, task, data, options);
}

double gap(const std::vector<double>& a, const std::vector<double>& b) {
  if (a.size() != b.size()) return INFINITY;
  double most = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    most = std::max(most, std::isnan(a[i] - b[i]) ? INFINITY : std::abs(a[i] - b[i]));
  }
  return most;
}

double gap(const nn::NamedTensors& a, const nn::NamedTensors& b) {
  const auto numbers = [](const nn::NamedTensors& tensors) {
    std::vector<double> all;
    for (const auto& [name, tensor] : tensors) {
      for (const float value : tensor.to_vector()) all.push_back(value);
    }
    return all;
  };
  return gap(numbers(a), numbers(b));
}

}  // namespace impel::test
