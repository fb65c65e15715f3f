// The names in a model's folder. All but impel.json are Hugging Face's.
#pragma once
#include <string>
#include <string_view>

namespace impel {

inline constexpr const char* kDescriptionName = "impel.json";
inline constexpr const char* kConfigName = "config.json";
inline constexpr const char* kWeightsName = "model.safetensors";
inline constexpr const char* kShardIndexName = "model.safetensors.index.json";
inline constexpr const char* kAdapterConfigName = "adapter_config.json";
inline constexpr const char* kAdapterWeightsName = "adapter_model.safetensors";
inline constexpr std::string_view kOnnxWeightsName = "model.onnx";

/// What PEFT puts before the name of each of an adapter's weights.
inline constexpr std::string_view kAdapterPrefix = "base_model.model.";

[[nodiscard]] inline std::string without_adapter_prefix(const std::string& name) {
  return name.substr(name.starts_with(kAdapterPrefix) ? kAdapterPrefix.size() : 0);
}

}  // namespace impel
