#include "impel/checkpoint.h"

#include <algorithm>
#include <functional>
#include <list>
#include <tuple>

#include "base/fail.h"
#include "formats/checkpoint_json.h"
#include "formats/checkpoint_names.h"
#include "formats/resume.h"
#include "formats/safetensors_io.h"
#include "tensor/access.h"

namespace impel {
namespace {

Path config_path(const Path& folder, bool is_adapter) {
  return folder / (is_adapter ? kAdapterConfigName : kConfigName);
}
Path weights_path(const Path& folder, bool is_adapter) {
  return folder / (is_adapter ? kAdapterWeightsName : kWeightsName);
}
Path onnx_data_path(const Path& folder) { return (folder / kOnnxWeightsName).concat(".data"); }

bool is_plain_name(const std::string& name) {
  return !name.empty() && !name.starts_with('.') && name.find_first_of({'/', '\0'}) == name.npos;
}

// Whether a save writes or removes a file of that name for a purpose of its own.
bool is_reserved_name(const Path& name, const SavedModel& model) {
  const bool is_onnx = name == kOnnxWeightsName || name == onnx_data_path("");
  return name == kDescriptionName || name == kConfigName || name == kAdapterConfigName ||
         name == resume::folder_of("") || name.extension() == ".safetensors" ||
         (is_onnx && model.write_onnx);
}

Json write_description(const SavedModel& model) {
  Json json{{"format_version", kFormatVersion},
            {"labels", model.labels},
            {"preprocessing", parse_json_object(model.preprocessing, "the model's preprocessing")}};
  if (model.is_adapter) json["adapter"] = true;
  if (model.write_onnx) json["onnx"] = true;
  for (const auto& [name, contents] : model.files) {
    if (!is_plain_name(name) || is_reserved_name(name, model)) {
      fail("a model cannot have a file of its own named {}", excerpt(name));
    }
    json["files"].push_back(name);
  }
  return json;
}

Path needed(Path path) {
  if (path_exists(path)) return path;
  fail("{}: holds no complete model: {} is missing", path.parent_path().string(),
       path.filename().string());
}

// Those of the model that is there which saving `model` would not replace. Left behind, another
// model's chat template or weights would be taken for this one's.
std::vector<Path> outdated_files(const Path& folder, const SavedModel& model) {
  std::vector<Path> paths{weights_path(folder, !model.is_adapter),
                          config_path(folder, !model.is_adapter)};
  if (model.write_onnx) paths.push_back(weights_path(folder, model.is_adapter));
  try {
    if (!model.write_onnx && read_json(folder / kDescriptionName).contains("onnx")) {
      paths.push_back(folder / kOnnxWeightsName);
      paths.push_back(onnx_data_path(folder));
    }
    for (const auto& [name, contents] : load_description(folder).files) {
      if (!model.files.contains(name)) paths.push_back(folder / name);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): no description lists no files.
  }
  std::erase_if(paths, std::not_fn(path_exists));
  return paths;
}

void remove_unfinished(const Path& folder) {
  if (!is_folder(folder)) return;
  for (const Path& path : list_folder(folder)) {
    if (is_unfinished(path)) remove_file(path);
  }
}

// The same weights, mapped from a file with no name, for a writer that wants them all at once.
std::map<std::string, Tensor> spooled(const std::map<std::string, Tensor>& weights,
                                      const Fetch& fetch, const Path& beside) {
  AtomicFile file(beside);
  write_safetensors(file, {weights}, fetch);
  return load_safetensors(file.temporary_path()).tensors;
}

}  // namespace

bool holds_checkpoint(const Path& folder) {
  for (const bool is_adapter : {false, true}) {
    if (path_exists(config_path(folder, is_adapter))) return true;
    if (path_exists(weights_path(folder, is_adapter))) return true;
  }
  return path_exists(folder / kDescriptionName) || resume::exists(folder);
}

// The other files are named, but not read.
SavedModel load_description(const Path& folder) {
  const std::string source = (folder / kDescriptionName).string();
  const Json json = read_versioned_json(source);
  SavedModel model;
  for (const Json& label : member(json, "labels", Json::value_t::array, source)) {
    if (!label.is_string()) fail("{}: the label {} is not in quotes", source, excerpt(label));
    model.labels.push_back(label.get<std::string>());
  }
  model.preprocessing = member(json, "preprocessing", Json::value_t::object, source).dump();
  if (json.contains("adapter")) {
    model.is_adapter = member(json, "adapter", Json::value_t::boolean, source);
  }
  if (!json.contains("files")) return model;
  for (const Json& name : member(json, "files", Json::value_t::array, source)) {
    if (!name.is_string() || !is_plain_name(name)) {
      fail("{}: {} is not the name of a file in the folder", source, excerpt(name));
    }
    model.files.try_emplace(name.get<std::string>());
  }
  return model;
}

SavedModel load_model(const Path& folder) {
  if (!path_exists(folder)) fail("{}: there is no such folder", folder.string());
  if (!is_folder(folder)) fail("{}: is a file, but a checkpoint is a folder", folder.string());
  // The description changes only while there are no weights. So if the same weights are there
  // before and after it is read, they belong to it.
  while (true) {
    needed(folder / kDescriptionName);
    const bool is_adapter = load_description(folder).is_adapter;
    needed(config_path(folder, is_adapter));
    const auto weights = std::make_shared<MappedFile>(needed(weights_path(folder, is_adapter)));
    SavedModel model = load_description(folder);
    model.config = read_json(config_path(folder, is_adapter)).dump();
    for (auto& [name, contents] : model.files) {
      contents = MappedFile(needed(folder / name)).text();
    }
    if (weights->replaced()) continue;
    for (const auto& [name, tensor] : read_safetensors(weights).tensors) {
      model.weights[is_adapter ? without_adapter_prefix(name) : name] = tensor;
    }
    return model;
  }
}

struct CheckpointWriter::State {
  [[nodiscard]] bool leads() const { return group.rank() == 0; }
  void check_shared() const;
  void write_model(const SavedModel& model, const Fetch& fetch) const;

  Path folder;
  ProcessGroup group;
  std::optional<FolderLock> lock;  // Rank 0 has it, and counts the generations.
  int64_t generation = 0;
};

void CheckpointWriter::State::check_shared() const {
  if (group.size() == 1) return;
  std::optional<AtomicFile> sign;
  if (leads()) sign.emplace(folder / kDescriptionName);
  group.barrier();
  const bool sees = is_folder(folder) && std::ranges::any_of(list_folder(folder), is_unfinished);
  const std::vector<std::string> answers = group.exchange(sees ? "yes" : "");
  if (const auto blind = std::ranges::find(answers, ""); blind != answers.end()) {
    fail(
        "{}: rank {} does not see the folder that rank 0 does. Use one that all the machines "
        "share.",
        folder.string(), blind - answers.begin());
  }
}

CheckpointWriter::CheckpointWriter(const Path& folder, const ProcessGroup& group)
    : state_(std::make_unique<State>()) {
  state_->folder = folder;
  state_->group = group;
  if (state_->leads()) {
    create_folder(folder);
    state_->lock.emplace(folder);
    remove_unfinished(folder);
    remove_unfinished(resume::folder_of(folder));
    state_->generation = resume::tidy(folder);
  }
  state_->check_shared();
}

CheckpointWriter::~CheckpointWriter() = default;

// Rank 0 calls for the weights in whatever order it writes them, and the others play their part.
void CheckpointWriter::save_model(const SavedModel& model) {
  const ProcessGroup& group = state_->group;
  if (group.size() == 1) return state_->write_model(model, {});
  const auto gathered = [&](const std::string& name) {
    // A copy, so that the weight itself keeps nothing.
    Tensor copy = model.weights.at(name);
    if (!detail::storage_if_known(copy)) copy = detail::wrap(detail::value_of(copy));
    eval({copy});
    return copy;
  };
  if (state_->leads()) {
    state_->write_model(model, [&](const std::string& name) {
      return gathered(group.exchange("+" + name)[0].substr(1));
    });
    std::ignore = group.exchange("");
    return;
  }
  for (std::string call; !(call = group.exchange("")[0]).empty();) {
    std::ignore = gathered(call.substr(1));
  }
}

void CheckpointWriter::State::write_model(const SavedModel& model, const Fetch& fetch) const {
  const Json config = parse_json_object(model.config, "the model's config");
  const Json description = write_description(model);

  // Everything is on the disk before anything is replaced, so a full disk costs nothing.
  std::list<AtomicFile> changed;
  const auto stage = [&](const Path& path, std::string_view text) {
    if (is_file(path) && MappedFile(path).text() == text) return;
    changed.emplace_back(path).write(text);
    changed.back().finish();
  };
  const Path config_file = config_path(folder, model.is_adapter);
  stage(config_file, to_text(config, config_file));
  for (const auto& [name, contents] : model.files) stage(folder / name, contents);
  stage(folder / kDescriptionName, to_text(description, folder / kDescriptionName));
  const Path weights_file =
      model.write_onnx ? folder / kOnnxWeightsName : weights_path(folder, model.is_adapter);
  const auto commit_the_rest = [&] {
    if (!changed.empty()) remove_file(weights_file);
    for (const Path& path : outdated_files(folder, model)) remove_file(path);
    for (AtomicFile& file : changed) file.commit();
  };
  if (model.write_onnx) {
    return model.write_onnx(fetch ? spooled(model.weights, fetch, weights_file) : model.weights,
                            weights_file, commit_the_rest);
  }

  AtomicFile weights(weights_file);
  // transformers opens only files that declare PyTorch's layout.
  TensorFile stored{.metadata = {{"format", "pt"}}};
  for (const auto& [name, tensor] : model.weights) {
    stored.tensors[std::string(model.is_adapter ? kAdapterPrefix : "") + name] = tensor;
  }
  const size_t prefix = model.is_adapter ? kAdapterPrefix.size() : 0;
  const Fetch fetch_stored = [&](const std::string& name) { return fetch(name.substr(prefix)); };
  write_safetensors(weights, stored, fetch ? fetch_stored : Fetch{});
  weights.finish();
  commit_the_rest();
  weights.commit();
}

void CheckpointWriter::save_state(const TensorFile& state) {
  resume::commit(state_->folder, state, state_->group, state_->generation);
}

void CheckpointWriter::discard_state() {
  if (state_->leads()) resume::discard(state_->folder);
  state_->generation = 0;
  state_->group.barrier();
}

}  // namespace impel
