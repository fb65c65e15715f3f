#include "jobs/commands/images/own_model.h"

#include "base/fail.h"
#include "base/files.h"
#include "impel/random.h"
#include "jobs/commands/model_names.h"
#include "jobs/running.h"

namespace impel {

ModelConfig usual_config(const std::string& architecture) {
  return architecture == "unet" ? ModelConfig{architecture, {3, 128, 128}, 2}
                                : ModelConfig{architecture};
}

OwnModel load_own_model(const std::string& folder) {
  refuse_untrained(folder);
  SavedModel saved = load_model(folder);
  const nn::NamedTensors weights = std::exchange(saved.weights, {});
  const auto path_of = [&](const char* name) { return (Path(folder) / name).string(); };

  const ModelConfig config = parse_model_config(saved.config, path_of("config.json"));
  if (std::ssize(saved.labels) != config.classes) {
    fail("{}: has {} labels, but config.json has {} classes", path_of("impel.json"),
         saved.labels.size(), config.classes);
  }
  const UseGenerator aside(Generator{});
  const std::shared_ptr<nn::Layer> model = make_model(config);
  try {
    model->load_state(weights);
  } catch (const Error& error) {
    fail("{}: does not match config.json: {}", path_of("model.safetensors"), error.what());
  }
  // NaN scores would still give a label.
  for (const auto& [name, variable] : model->state()) {
    if (all_finite(variable)) continue;
    fail("{}: is damaged: '{}' holds values that are not finite", path_of("model.safetensors"),
         name);
  }
  return {config, model, std::move(saved), path_of("impel.json")};
}

}  // namespace impel
