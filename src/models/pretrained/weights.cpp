#include "models/pretrained/weights.h"

#include "base/files.h"
#include "formats/checkpoint_names.h"
#include "formats/hub/names.h"
#include "impel/safetensors.h"
#include "text/field.h"

namespace impel::pretrained {
namespace {

nn::NamedTensors read_shards(const Path& index) {
  const text::Document document(MappedFile(index).text(), index.string());
  std::map<std::string, TensorFile, std::less<>> shards;
  nn::NamedTensors tensors;
  document.root()["weight_map"].for_each_member([&](std::string_view key, const text::Field& at) {
    const std::string file(at.text());
    if (!hub::is_contained(file)) at.refuse("{} is not within the folder", text::quote(file));
    if (!shards.contains(file)) shards[file] = load_safetensors(index.parent_path() / file);
    const auto found = shards[file].tensors.find(std::string(key));
    if (found == shards[file].tensors.end()) at.refuse("is not in {}", text::quote(file));
    tensors.insert(*found);
  });
  return tensors;
}

Weights read_files(const Path& folder) {
  const Path whole = folder / kWeightsName;
  if (path_exists(whole)) return {whole.string(), load_safetensors(whole).tensors};
  const Path index = folder / kShardIndexName;
  if (path_exists(index)) return {index.string(), read_shards(index)};
  for (const char* pickle : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (!path_exists(folder / pickle)) continue;
    fail(
        "{}: has its weights only as a pickle ({}), which can run code and so is never read. If "
        "you trust it, load it in transformers and call save_pretrained(FOLDER), which writes "
        "safetensors.",
        folder.string(), pickle);
  }
  fail("{}: has no model.safetensors", folder.string());
}

}  // namespace

Weights read_weights(const Path& folder, FunctionRef<std::string(const std::string&)> rename) {
  const Weights stored = read_files(folder);
  Weights weights{stored.source};
  for (const auto& [name, tensor] : stored.tensors) {
    if (weights.tensors.emplace(rename(name), tensor).second) continue;
    fail("{}: holds {} under two names", stored.source, text::quote(name));
  }
  return weights;
}

void load_into(const nn::NamedVariables& variables, const Weights& weights) {
  try {
    nn::load_values(variables, weights.tensors);
  } catch (const Error& error) {
    fail("{}: does not match config.json: {}", weights.source, error.what());
  }
}

}  // namespace impel::pretrained
