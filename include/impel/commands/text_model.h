// What `impel generate` and `impel merge` load.
#pragma once
#include "impel/generate.h"
#include "impel/text_options.h"

namespace impel {

/// A language model with all that it needs to read text.
struct TextModel {
  LanguageModel model;
  Tokenizer tokenizer;
  TextOptions text;  ///< As Impel trained it, if it did.

  /// For `generate`, with the prefix that it was trained with.
  [[nodiscard]] Prompt prompt_for(std::string_view words) const;
  /// Writes all three, replacing any model that is there.
  void save(const std::filesystem::path& folder, const ProcessGroup& group = {}) const;
};

/// As `LanguageModel::load`. For a built-in name, the error suggests a model that has been trained.
[[nodiscard]] TextModel load_text_model(const std::string& model,
                                        const LanguageModelOptions& options = {});

}  // namespace impel
