// The ops, and what each knows besides its inputs.
#pragma once
#include <functional>
#include <memory>
#include <span>
#include <variant>

#include "impel/shape.h"
#include "ir/scalar_function.h"

namespace impel::ir {

enum class Op : uint8_t {
  // Leaves.
  Input,     ///< An argument, a variable or captured data, given when a program runs.
  Data,      ///< Stored elements. Capturing a graph turns these into inputs.
  Constant,  ///< One number throughout.
  Iota,      ///< Each element's row-major position, as i64.
  // Views, which cost nothing.
  Reshape,
  Permute,
  Broadcast,  ///< Stretches axes of size 1. The rank stays.
  Slice,
  // Computed.
  Map,     ///< A scalar function of inputs of one shape.
  Reduce,  ///< Reduced axes stay, with size 1.
  Cumsum,
  TopK,  ///< Values, and i64 indices.
  Pad,
  Concat,
  Gather,          ///< y[o, j, i] = x[o, indices[o, j, i], i], from (x, indices).
  ScatterAdd,      ///< Its transpose, into zeros, from (y, indices).
  Matmul,          ///< The compiler may give it a `TensorType` that is wider than its operands.
  Conv,            ///< (x, w) -> y.
  ConvInputGrad,   ///< (y, w) -> x.
  ConvWeightGrad,  ///< (x, y) -> w.
  MaxPool,         ///< Values, and their i32 row-major spatial positions.
  Resample,        ///< A sparse linear map along one axis: average pooling and resizing.
  Host,
  Collective,  ///< An exchange among ranks, of each input into the output in its place.
  // Markers for differentiation, which pass values through.
  Mark,
  StopGradient,
  Custom,
  // Composites, which a device may take whole or have decomposed.
  Softmax,
  LogSoftmax,
  Normalize,
  CrossEntropy,   ///< (logits [rows, classes], i64 labels [rows, 1]) -> losses [rows, 1].
  Attention,      ///< The result, and each query's log-sum-exp.
  AttentionGrad,  ///< (Attention's inputs, its two outputs, a gradient) -> those of q, k and v.
  /// (x [m, k], codes of n rows, their scales if any) -> [m, n]; see ir/coding.h.
  CompactMatmul,
  /// `Conv` of one group, where all are whole numbers within 255. Either may be i8 or u8.
  IntegerConv,
  /// (x [rows, length, ...], new [rows, 1, ...], i32 places [rows]) -> x, with each row's new
  /// entry at its place. One that is out of range puts nothing.
  Put,
  // Made by the compiler.
  Wait,  ///< Only a launch: it ends the oldest collective that is under way.
  Fused,
};

struct Value;
struct Region;

/// Where a `Data` leaf's elements are. Only the tensor layer knows more.
struct Source {
  explicit Source(TensorType source_type) : type(std::move(source_type)) {}
  TensorType type;
};

struct DataAttrs {
  std::shared_ptr<Source> source;
  bool of_variable = false;
  bool operator==(const DataAttrs&) const = default;
};

struct ConstantAttrs {
  TensorType type;
  Number value;
  bool operator==(const ConstantAttrs&) const = default;
};

struct MapAttrs {
  Fn fn;
  DType dtype;  ///< Of the result.
  bool operator==(const MapAttrs&) const = default;
};

struct ReduceAttrs {
  Fn fn;
  Axes axes;  ///< Ascending.
  bool operator==(const ReduceAttrs&) const = default;
};

struct AxisAttrs {
  int axis;
  bool operator==(const AxisAttrs&) const = default;
};

struct TopKAttrs {
  int axis;
  int64_t k;
  bool largest;
  bool operator==(const TopKAttrs&) const = default;
};

/// Element i of the smaller tensor is element `start + i * step` of the larger. `Slice` reads it
/// from there; `Pad` writes it there, and `fill` everywhere else.
struct WindowAttrs {
  Shape shape;  ///< Of the result.
  Dims start;
  Dims step;
  Number fill;
  bool operator==(const WindowAttrs&) const = default;
};

/// Shared by a convolution and its two gradients. Activations are always channels-last.
struct ConvAttrs {
  Shape x;  ///< [batch, spatial..., in]
  Shape w;  ///< [out, in / groups, kernel...]
  Shape y;  ///< [batch, spatial..., out]
  Dims stride;
  Dims padding;  ///< Before each spatial axis. What comes after follows from `y`.
  Dims dilation;
  int64_t groups;
  bool operator==(const ConvAttrs&) const = default;
};

/// The input positions that one output covers along one axis, with the padding cut off.
struct Span {
  int64_t first;
  int64_t count;
  int64_t step = 1;
  bool operator==(const Span&) const = default;
};

/// For x [batch, spatial..., channels]: for each spatial axis, each output's span.
struct PoolAttrs {
  std::vector<std::vector<Span>> spans;
  bool operator==(const PoolAttrs&) const = default;
};

struct IndexAttrs {
  int64_t size;         ///< Of the indexed axis.
  bool labels = false;  ///< Labels, unlike indices, may not count from the end.
  /// If the indices are a max pooling's: the spatial sizes of its input, and its windows, outside
  /// which no index lies.
  Dims image;
  PoolAttrs windows;
  bool operator==(const IndexAttrs&) const = default;
};

struct Tap {
  int64_t position;
  double weight;
  bool operator==(const Tap&) const = default;
};

struct ResampleAttrs {
  int axis;
  std::vector<std::vector<Tap>> taps;  ///< What each output sums.
  bool operator==(const ResampleAttrs&) const = default;
};

struct NormalizeAttrs {
  Axes axes;
  double epsilon;
  bool center;  ///< Whether the mean is taken away. RMS norm leaves it.
  bool operator==(const NormalizeAttrs&) const = default;
};

struct CrossEntropyAttrs {
  int64_t ignore;
  bool operator==(const CrossEntropyAttrs&) const = default;
};

/// The inputs start with q, k and v, each [batch, sequence, heads, depth], as is the result. Models
/// store them so, which lets the transposes around attention cancel.
struct AttentionAttrs {
  static constexpr int kAbsent = -1;

  float scale = 1;
  float dropout = 0;
  bool causal = false;
  bool from_end = false;
  // Positions of the optional inputs.
  int bias = kAbsent;       ///< f32 [batch, heads, queries, keys]
  int mask = kAbsent;       ///< bool, likewise
  int lengths = kAbsent;    ///< i32 [batch]
  int random = kAbsent;     ///< i64 [2]: a key, and the first weight's counter
  int64_t other_heads = 0;  ///< On other ranks. The counters pass over them after each sample.
  bool operator==(const AttentionAttrs&) const = default;
};

/// A `Custom` node takes an op's inputs and then its outputs, and passes the outputs on.
struct CustomRule {
  using Values = std::vector<Value>;

  std::string name;
  size_t inputs;
  std::function<Values(const Values& inputs, const Values& outputs, const Values& grads)> backward;
};

struct HostCall {
  std::string name;
  std::vector<TensorType> outputs;
  std::function<void(std::span<const std::span<const std::byte>>,
                     std::span<const std::span<std::byte>>)>
      kernel;
};

/// Some ranks that work together, as one of them sees it. Only the runtime knows more.
struct Ranks {
  int rank = 0;
  int size = 1;
};

enum class Exchange : uint8_t {
  AllReduce,      ///< The sum over the ranks.
  ReduceScatter,  ///< [size * n] -> [n]: this rank's part of that sum.
  AllGather,      ///< [n] -> [size * n], in the order of the ranks.
  Broadcast,      ///< Rank 0's.
};

/// When a collective runs, beside the work around it.
enum class Timing : uint8_t {
  InTurn,    ///< Where it stands.
  OnDemand,  ///< Just ahead of each use, so that its result is not kept in between.
  Early,     ///< As soon as its inputs exist. Its readers wait until nothing else is left to do.
  Streamed,  ///< Likewise, but they wait only until the next such one starts, to bound memory.
  Late,      ///< Where it stands, but its readers wait as long as they can.
};

struct CollectiveAttrs {
  Exchange exchange;
  std::shared_ptr<Ranks> ranks;
  Timing timing = Timing::InTurn;
  /// Its place among the program's collectives, which is the same on every rank.
  int turn = 0;
  bool operator==(const CollectiveAttrs&) const = default;
};

/// `Input` has its `TensorType`; `Iota`, `Reshape` and `Broadcast` have the result's `Shape`; and
/// `Permute` has the `Axes` of its input in their new order.
using Attrs = std::variant<std::monostate, TensorType, Shape, Axes, DataAttrs, ConstantAttrs,
                           MapAttrs, ReduceAttrs, AxisAttrs, TopKAttrs, WindowAttrs, IndexAttrs,
                           ConvAttrs, PoolAttrs, ResampleAttrs, NormalizeAttrs, CrossEntropyAttrs,
                           AttentionAttrs, CollectiveAttrs, std::shared_ptr<const CustomRule>,
                           std::shared_ptr<const HostCall>, std::shared_ptr<const Region>>;

}  // namespace impel::ir
