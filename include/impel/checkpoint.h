// A checkpoint is a folder with two independent parts: a model, in Hugging Face's layout, and the
// state that a run needs to resume. docs/formats.md describes the files.
#pragma once
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "impel/distributed.h"
#include "impel/safetensors.h"

namespace impel {

struct SavedModel {
  std::string config = "{}";  ///< The architecture, as the text of a JSON object.
  std::map<std::string, Tensor> weights;
  std::vector<std::string> labels;   ///< The classes' names, if it has classes.
  std::string preprocessing = "{}";  ///< How inputs are prepared, as the text of a JSON object.
  /// Other files of the folder, such as the tokenizer's: their contents, by name.
  std::map<std::string, std::string> files;
  /// Whether `config` and `weights` are those of a PEFT adapter, and are stored under its names.
  /// The trainer then saves no frozen parameter.
  bool is_adapter = false;
  /// If set, it writes the weights as model.onnx, which takes the place of model.safetensors. It
  /// calls `ready` when all is on the disk and nothing has yet been replaced.
  std::function<void(const std::map<std::string, Tensor>& weights,
                     const std::filesystem::path& file, const std::function<void()>& ready)>
      write_onnx;
};

/// Whether `folder` holds a model or resume state, whole or damaged, that a save would replace.
[[nodiscard]] bool holds_checkpoint(const std::filesystem::path& folder);

/// Reads the model of one save, even while a run is writing the next. The weights are mapped.
/// Throws `Error` if a file is missing or damaged, or comes from a newer Impel.
[[nodiscard]] SavedModel load_model(const std::filesystem::path& folder);

/// Only what impel.json holds: the labels and the preprocessing. Throws as `load_model` does.
[[nodiscard]] SavedModel load_description(const std::filesystem::path& folder);

/// Reads the last state committed by `CheckpointWriter::save_state`, or nothing if none was. It
/// has all the ranks' tensors, and rank 0's metadata.
/// Throws `Error` if even one bit of it has changed, or if it comes from a newer Impel.
[[nodiscard]] std::optional<TensorFile> load_resume_state(const std::filesystem::path& folder);

/// The right to write a checkpoint folder, which lasts until this object or its process ends.
///
/// A save that fails, with `RunError` on a full disk, or is killed leaves the last one whole.
/// With several ranks, all of them make every call, and must see the same folder.
class CheckpointWriter {
 public:
  /// Creates `folder` if need be and sweeps away what killed saves left in it.
  /// Throws `Error` if it cannot be written or another writer has it.
  explicit CheckpointWriter(const std::filesystem::path& folder, const ProcessGroup& group = {});
  ~CheckpointWriter();
  CheckpointWriter(const CheckpointWriter&) = delete;
  CheckpointWriter& operator=(const CheckpointWriter&) = delete;

  /// Replacing a model with one of another config, labels or preprocessing takes several renames.
  /// Between them the folder has no weights, rather than the wrong ones. Rank 0 writes it, and
  /// weights that are divided are gathered one at a time.
  void save_model(const SavedModel& model);

  /// Commits `state` as the next generation, and then removes the one before. Each rank gives a
  /// part of its own, and none counts until all are on the disk.
  void save_state(const TensorFile& state);

  /// Removes the resume state and keeps the model.
  void discard_state();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impel
