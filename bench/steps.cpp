// bench_steps DEVICE PRECISION WORK IN OUT
//
// Does the work that a benchmark times, on given tensors, so that a peer can check that it does the
// same. Both files are safetensors.
//
// - For a built-in model, IN holds "inputs", "labels", "steps" and the weights, but a language
//   model's are in a checkpoint beside IN. OUT gets the last weights and "losses".
// - For an ONNX file, IN holds its inputs, which are run one sample at a time. OUT gets its
// outputs.
// - For "matmul", IN holds "a" and "b", and OUT gets "product".
#include <iostream>

#include "impel/impel.h"

using namespace impel;

namespace {

nn::NamedTensors train(const nn::Module& model, nn::Optimizer& optimizer,
                       const std::function<Tensor(const Tensor&)>& scores_of,
                       const nn::NamedTensors& given, Precision precision) {
  const auto step = compile(
      [&](const Tensor& inputs, const Tensor& labels) {
        return optimizer.minimize(
            [&] { return nn::cross_entropy_loss(scores_of(inputs), labels).mean(); });
      },
      {.precision = precision});
  Tensors losses(given.at("steps").to_vector<int64_t>().at(0));
  for (Tensor& loss : losses) loss = step(given.at("inputs"), given.at("labels"));

  nn::NamedTensors results = nn::values_of(model.state());
  results["losses"] = stack(losses);
  return results;
}

nn::NamedTensors train_on_text(const std::filesystem::path& folder, const nn::NamedTensors& given,
                               Precision precision) {
  LanguageModel model = LanguageModel::load(folder.string());
  nn::AdamW optimizer(model.parameters(), {.learning_rate = 1e-4});
  return train(
      model, optimizer, [&](const Tensor& ids) { return model.forward({.ids = ids}); }, given,
      precision);
}

nn::NamedTensors train_on_images(const std::string& name, const nn::NamedTensors& given,
                                 Precision precision) {
  const bool is_unet = name == "unet";
  const std::unique_ptr<nn::Layer> model =
      name == "resnet50"
          ? std::make_unique<ImageModel>(ImageModel::create(name))
          : make_model(is_unet ? ModelConfig{name, {3, 128, 128}, 2} : ModelConfig{name});
  model->load_state(given, {.allow_extra = true});
  model->set_training(true);
  nn::SGD optimizer(model->parameters(), {.learning_rate = 0.01, .momentum = 0.9});
  const auto scores_of = [&](const Tensor& images) {
    return is_unet ? permute(model->forward(images), {0, 2, 3, 1}) : model->forward(images);
  };
  return train(*model, optimizer, scores_of, given, precision);
}

nn::NamedTensors infer(const std::string& file, const nn::NamedTensors& given) {
  const OnnxModel model = OnnxModel::load(file);
  std::map<std::string, Tensors> outputs;
  for (int64_t i = 0; i < given.begin()->second.dim(0); ++i) {
    nn::NamedTensors sample;
    for (const auto& [name, all] : given) sample[name] = slice(all, 0, i, i + 1);
    for (const auto& [name, y] : model.run(sample, {.pack_weights = true}))
      outputs[name].push_back(y);
  }
  nn::NamedTensors results;
  for (const auto& [name, parts] : outputs) results[name] = concatenate(parts, 0);
  return results;
}

nn::NamedTensors results_of(const std::string& work, const std::filesystem::path& in,
                            Precision precision) {
  const nn::NamedTensors given = load_safetensors(in).tensors;
  if (work == "matmul") return {{"product", matmul(given.at("a"), given.at("b"))}};
  if (work.ends_with(".onnx")) return infer(work, given);
  if (given.at("inputs").dtype() == DType::I64)
    return train_on_text(in.parent_path(), given, precision);
  return train_on_images(work, given, precision);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 6) throw Error("usage: bench_steps DEVICE fp32|bf16 WORK IN OUT");
  const UseDevice device(Device::parse(argv[1]));
  const Precision precision =
      argv[2] == name_of(Precision::Bf16) ? Precision::Bf16 : Precision::Fp32;
  save_safetensors(argv[5], {.tensors = results_of(argv[3], argv[4], precision)});
} catch (const std::exception& error) {
  std::cerr << "bench_steps: " << error.what() << "\n";
  return 1;
}
