// bench_steps MODEL IN OUT
//
// Takes the steps that the benchmark times, from given weights on given data, so that a peer can
// check that it does the same work. Both files are safetensors. IN holds the weights, "images" and
// "labels"; OUT gets the last weights and "losses".
#include <iostream>

#include "impel/compile.h"
#include "impel/models.h"
#include "impel/nn/optimizers.h"
#include "impel/ops.h"
#include "impel/safetensors.h"

using namespace impel;

constexpr size_t kSteps = 5;

int main(int argc, char** argv) try {
  if (argc != 4) throw Error("usage: bench_steps MODEL IN OUT");
  const auto model = make_model({.architecture = argv[1]});
  const nn::NamedTensors given = load_safetensors(argv[2]).tensors;
  model->load_state(given, {.allow_extra = true});

  nn::SGD optimizer(model->parameters(), {.learning_rate = 0.01, .momentum = 0.9});
  const auto step = compile([&](const Tensor& images, const Tensor& labels) {
    return optimizer.minimize(
        [&] { return nn::cross_entropy_loss(model->forward(images), labels).mean(); });
  });
  Tensors losses;
  while (losses.size() < kSteps) losses.push_back(step(given.at("images"), given.at("labels")));

  nn::NamedTensors results = nn::values_of(model->state());
  results["losses"] = stack(losses);
  save_safetensors(argv[3], {.tensors = results});
} catch (const std::exception& error) {
  std::cerr << "bench_steps: " << error.what() << "\n";
  return 1;
}
