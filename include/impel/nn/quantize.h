// Holding a trained model's weights in fewer bits. docs/quantization.md is the guide.
#pragma once
#include "impel/nn/module.h"

namespace impel::nn {

/// In the last two, each 32 weights of a row share a scale, so one takes 8.5 or 4.5 bits.
enum class WeightFormat : uint8_t { Bf16, Int8, Int4 };

/// "bf16", "int8" or "int4".
[[nodiscard]] std::string_view name_of(WeightFormat format);
/// Throws `Error` unless `name` is one of those.
[[nodiscard]] WeightFormat parse_weight_format(std::string_view name);

/// Gives new, frozen weights in that format to each `Linear` whose inputs are a multiple of 32, and
/// to each such `Embedding` that is tied to one or has more than 4,096 rows. An embedding keeps 8
/// bits at least. Activations stay f32, so this speeds up what waits for memory, as decoding does.
///
/// Do it before compiling. To load what such a model has saved, quantise a new one first, which
/// costs nothing. Throws `Error` if it is quantised already, is divided among ranks, or has no such
/// layer.
void quantize(Module& model, WeightFormat format);

}  // namespace impel::nn
