#include "formats/hub/selection.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "formats/checkpoint_names.h"
#include "formats/hub/names.h"
#include "formats/json.h"

namespace impel::hub {
namespace {

using Names = std::vector<std::string>;

class Selection {
 public:
  Selection(Source& source, std::string id) : source_(source), id_(std::move(id)) {}

  Snapshot fetch(ModelFiles wanted) {
    const bool is_model = take({kConfigName});
    const bool is_adapter = take_adapter_config();
    if (wanted == ModelFiles::Tokenizer) {
      if (!take_tokenizer()) fail<Incomplete>("has no tokenizer.json");
      return result_;
    }
    if (!is_model && !is_adapter) fail<Incomplete>("has no {}", kConfigName);
    if (wanted == ModelFiles::Config) return result_;

    // Weights come last, so that a cached copy that has them is known to have all the rest.
    const Names weights =
        wanted == ModelFiles::All || is_adapter ? find_weights(is_model, is_adapter) : Names{};
    take({"generation_config.json", "preprocessor_config.json", "processor_config.json",
          kDescriptionName});
    if (take({"modules.json"})) take({"1_Pooling/config.json", "sentence_bert_config.json"});
    take_tokenizer();
    take(weights);
    return result_;
  }

 private:
  // Fetches those that exist, and says whether any did.
  bool take(const Names& names) {
    const size_t before = result_.files.size();
    for (const std::string& name : names) {
      if (!source_.has(name)) continue;
      source_.fetch(name);
      result_.files.push_back(name);
    }
    return result_.files.size() > before;
  }

  Json read(const std::string& name) {
    return parse_json_object(MappedFile(source_.fetch(name)).text(), id_ + ": " + name);
  }

  bool take_adapter_config() {
    if (!take({kAdapterConfigName})) return false;
    const Json config = read(kAdapterConfigName);
    const auto text = [&](const char* key) {
      return config.contains(key) && config[key].is_string() ? config[key].get<std::string>() : "";
    };
    // The base may also be a path on the machine that trained the adapter, which is of no use here.
    const std::string revision = text("revision");
    const auto base =
        parse_model_id(text("base_model_name_or_path") + (revision.empty() ? "" : "@" + revision));
    if (base) result_.base_model = to_string(*base);
    return true;
  }

  bool take_tokenizer() {
    // Older models have only the vocabularies that tokenizer.json is made from.
    const bool found = take({"tokenizer.json"}) || take({"vocab.txt", "vocab.json", "merges.txt"});
    if (found) {
      take({"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
            "chat_template.jinja", "chat_template.json"});
    }
    return found;
  }

  Names find_weights(bool is_model, bool is_adapter) {
    Names names;
    if (is_model && source_.has(kWeightsName)) {
      names = {kWeightsName};
    } else if (is_model && take({kShardIndexName})) {
      names = find_shards();
    }
    if (is_adapter) {
      if (!source_.has(kAdapterWeightsName)) {
        refuse(kAdapterWeightsName, {"adapter_model.bin"}, "PEFT");
      }
      names.emplace_back(kAdapterWeightsName);
    }
    if (names.empty()) {
      refuse(kWeightsName, {"pytorch_model.bin", "pytorch_model.bin.index.json"}, "transformers");
    }
    return names;
  }

  Names find_shards() {
    const std::string where = id_ + ": " + kShardIndexName;
    const Json index = read(kShardIndexName);
    std::set<std::string> shards;
    for (const Json& value : member(index, "weight_map", Json::value_t::object, where)) {
      const std::string name = value.is_string() ? value.get<std::string>() : "";
      if (!is_contained(name) || !name.ends_with(".safetensors")) {
        fail("{}: names {}, which is not a safetensors file within the model", where,
             excerpt(value));
      }
      shards.insert(name);
    }
    if (shards.empty()) fail("{}: names no weights", where);
    for (const std::string& name : shards) {
      if (!source_.has(name)) fail<Incomplete>("has no {}, which {} names", name, kShardIndexName);
    }
    return {shards.begin(), shards.end()};
  }

  [[noreturn]] void refuse(std::string_view weights, const Names& pickles,
                           std::string_view library) {
    const auto pickle =
        std::ranges::find_if(pickles, [&](const std::string& name) { return source_.has(name); });
    if (pickle == pickles.end()) fail<Incomplete>("has no {}", weights);
    fail<Incomplete>(
        "has its weights only as a pickle ({}), which can run code and so is never read. If you "
        "trust it, load it in {} and call save_pretrained(FOLDER), which writes safetensors; or "
        "convert it at https://huggingface.co/spaces/safetensors/convert and add @refs/pr/NUMBER "
        "to the id",
        *pickle, library);
  }

  Source& source_;
  std::string id_;
  Snapshot result_;
};

}  // namespace

Snapshot fetch_files(Source& source, ModelFiles wanted, const std::string& id) {
  return Selection(source, id).fetch(wanted);
}

}  // namespace impel::hub
