// ONNX models, which run and train like any other module. Link `impel::onnx`; docs/onnx.md is the
// guide.
#pragma once
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "impel/checkpoint.h"
#include "impel/compile.h"
#include "impel/nn/lora.h"
#include "impel/nn/module.h"
#include "impel/notify.h"

namespace impel {

struct OnnxOptions {
  /// A `Loop` that has not ended after this many turns is an error.
  int64_t most_loop_turns = 10'000;
  /// Told, for one, that f64 is narrowed.
  Notify on_notice;
};

struct OnnxDimension {
  std::optional<int64_t> size;  ///< Nothing if it is bound at the call.
  std::string symbol;           ///< Such as "batch", if the file names it.
};

/// An input or an output, as the file declares it.
struct OnnxPort {
  std::string name;
  std::string type;            ///< As ONNX spells it: "float", "int64", "sequence".
  std::optional<DType> dtype;  ///< What holds it here, if anything can.
  std::optional<std::vector<OnnxDimension>> shape;  ///< Nothing if even the rank is left open.
};

/// "float[batch, 3, 224, 224]".
[[nodiscard]] std::string to_string(const OnnxPort& port);

struct OnnxInfo {
  int64_t ir_version = 0;
  int64_t opset = 0;
  std::string producer;
  std::vector<OnnxPort> inputs;  ///< Those that a call must give.
  std::vector<OnnxPort> outputs;
  std::map<std::string, std::string> metadata;
  std::map<std::string, int64_t> ops;  ///< How many nodes there are of each.
  /// Whether control flow or a shape depends on the data, so that it cannot be compiled whole.
  bool needs_host = false;
  std::string stripped;  ///< The op that `strip_softmax` has left out, if any.
};

struct OnnxObstacle {
  bool stops_running = true;  ///< If not, it stops only training.
  std::string message;        ///< One line, which names the op and the node.
};

/// The sizes of symbolic dimensions, by symbol.
using OnnxSizes = std::map<std::string, int64_t>;

namespace onnx {
struct Import;
}

/// An imported graph. Its float weights are its parameters, under their names in the file. One
/// that PyTorch's exporter renamed also answers to its old name, in `freeze` and for LoRA.
class OnnxModel final : public nn::Layer {
 public:
  /// Opens a file, or a folder's model.onnx. It is not in training mode. Throws `Error`, naming the
  /// place and the cause, if it is damaged. What Impel lacks is left to `obstacles` and to a call.
  [[nodiscard]] static OnnxModel load(const std::filesystem::path& file,
                                      const OnnxOptions& options = {});
  /// Copies `bytes`, which may not refer to external data.
  [[nodiscard]] static OnnxModel from_bytes(std::span<const std::byte> bytes,
                                            const OnnxOptions& options = {});

  OnnxModel(OnnxModel&&) noexcept;
  OnnxModel& operator=(OnnxModel&&) noexcept;
  ~OnnxModel() override;

  void visit(nn::Visitor& visitor) override;

  [[nodiscard]] const OnnxInfo& info() const;
  /// The inputs' types, for `plan`. What `sizes` leaves open is as in [1, 3, 224, 224] for four
  /// axes, and else as in [1, 16, 16...]. Throws `Error` for an input of no known type.
  [[nodiscard]] std::vector<TensorType> input_types(const OnnxSizes& sizes = {}) const;
  /// All that would stop it from running or training on `input_types(sizes)`. Nothing is run.
  [[nodiscard]] std::vector<OnnxObstacle> obstacles(const OnnxSizes& sizes = {}) const;

  /// From `info().inputs` to `info().outputs`, in order. An input is converted to its declared
  /// type, unless that would make an integer of a float. Unless `info().needs_host`, it may be
  /// compiled and differentiated, and takes a batch of any size even if the file fixes one.
  [[nodiscard]] Tensors forward(const Tensors& inputs) const;
  /// By name, which may also replace an input that has a default in the file.
  [[nodiscard]] nn::NamedTensors forward(const nn::NamedTensors& inputs) const;
  /// From the only input to the first output.
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  /// Computes any graph's outputs, for inputs of just the declared shapes. A static one is one
  /// program, kept for the next call. One that needs the host is several, between which the host
  /// decides, all in fp32.
  [[nodiscard]] nn::NamedTensors run(const nn::NamedTensors& inputs,
                                     const CompileOptions& options = {}) const;

  // Make these changes before compiling, and before making the optimizer. Each throws `Error`, with
  // nothing changed, if the graph has no such part.

  /// Gives the last `Gemm`, `MatMul` or `Conv` before the first output `classes` outputs, with
  /// random weights. Returns the names of its parameters, for `unfreeze`.
  std::vector<std::string> replace_head(int64_t classes);
  /// The names of that layer's parameters. Empty if there is no such layer.
  [[nodiscard]] std::vector<std::string> head() const;
  /// Makes the first output the scores that a final `Softmax`, `LogSoftmax` or `Sigmoid` is given,
  /// as losses want them. Returns whether there was one. The saved file still ends with it.
  bool strip_softmax();
  /// As `nn::add_lora`, for the weights of `Gemm` and `MatMul`. The saved file has them merged.
  std::vector<std::string> add_lora(const nn::LoraOptions& options = {});
  /// Whether every batch norm keeps its statistics in training mode. One whose scale is frozen
  /// always does.
  void freeze_batch_norm(bool frozen = true);
  /// Adds an entry to the file's metadata, or replaces it.
  void set_metadata(const std::string& key, const std::string& value);

  /// A copy in QDQ form, in which each `Conv`, `Gemm` and `MatMul` with weights takes 8-bit
  /// operands. `calibrate` must give this model typical inputs on this thread, through `run`,
  /// `evaluate` or a function that it compiles. Throws `Error` if that reaches no such node.
  [[nodiscard]] OnnxModel quantized(const std::function<void()>& calibrate) const;

  /// The same graph, names and metadata, with the present weights. Above 2 GB, they go to a file
  /// beside it whose name has ".data" added.
  void save(const std::filesystem::path& file) const;
  [[nodiscard]] std::vector<std::byte> to_bytes() const;

  /// For `CheckpointOptions::description`; add the labels and the preprocessing to it. Each of the
  /// trainer's saves then writes model.onnx in place of model.safetensors, so `load` opens the
  /// folder and `load_description` gives the rest. To resume, load the original file and make the
  /// same changes to it.
  [[nodiscard]] SavedModel description() const;

 private:
  explicit OnnxModel(std::shared_ptr<onnx::Import> import);

  std::shared_ptr<onnx::Import> import_;
};

/// Whether `model` ends in ".onnx", or is a folder that holds model.onnx and no other weights.
[[nodiscard]] bool is_onnx_model(const std::filesystem::path& model);

}  // namespace impel
