// Lowering a graph for one call. Tensors are lazy, so a walk computes nothing, and is the same
// under `compile` as outside it. The exception makes it the host's driver: when a step needs a
// value that depends on the data, all that is still wanted of the steps so far becomes one program.
#pragma once
#include "models/onnx/import.h"

namespace impel::onnx {

/// Thrown for a value that the host needs and that is being traced.
class NeedsHost : public Error {
 public:
  using Error::Error;
};

class Batches;

class Walk {
 public:
  /// With `batches`, the inputs are its stand-ins.
  Walk(const Import& import, bool training, Batches* batches = nullptr);

  [[nodiscard]] const Import& import() const { return import_; }

  void set(int slot, Edge edge);
  /// An undefined one for `kNone`.
  const Edge& edge(int slot);
  /// Undefined for a slot that has not been reached.
  [[nodiscard]] const Tensor& reached(int slot) const { return edges_[slot].tensor; }

  /// Gives `body` its inputs, and returns its outputs.
  Edges run(const Body& body, const Edges& inputs);
  /// Within a trace, walks the main graph from stand-ins for its inputs. It notes what fails in
  /// `found` and goes on where it can. An output that it could not reach is undefined.
  Edges rehearse(OnnxSizes sizes, std::vector<OnnxObstacle>& found);

 private:
  void take(int id);
  Edges lower(const Step& step, Edges inputs);
  Tensors across_batches(const Step& step, const Call& call, Edges& inputs);
  [[nodiscard]] bool trains(const Step& step, const Edges& inputs) const;
  Tensor adapted(const Step& step, const Tensor& product);
  void calibrate(const Step& step);
  Tensor fetch(const Tensor& tensor);

  // In control.cpp.
  int64_t whole_number(const Edge& edge, std::string_view role);
  Edges branch(const Step& step, const Edges& inputs);
  Edges loop(int id, const Edges& inputs);
  Edges scan(const Step& step, const Edges& inputs);
  void check_turns(int64_t more) const;
  Edge stacked(const Edges& turns, int slot, int64_t axis);

  const Import& import_;
  bool training_;
  Batches* batches_;
  Fetch fetch_;
  Edges edges_;
  std::vector<int> pending_;  // The slots that were set since the last program ran.
  int position_ = 0;
  int depth_ = 0;
  int64_t turns_ = 0;  // Of the outermost loop, with those inside it.
};

/// A type that fits `port`. The sizes that it chooses for symbols are added to `sizes`.
[[nodiscard]] TensorType sample_type(const OnnxPort& port, OnnxSizes& sizes);

/// If `step` is a product of dequantised 8-bit operands, the same with the integers multiplied.
[[nodiscard]] Tensor integer_product(Walk& walk, const Step& step);

/// If `step` ends GELU, a norm or attention written out in smaller ops, the same as one op.
[[nodiscard]] Tensor recognise(Walk& walk, const Step& step);

}  // namespace impel::onnx
