#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "impel/commands.h"

namespace impel {
namespace {

using OrderedJson = nlohmann::ordered_json;

// With only the digits that a float has.
OrderedJson floats_in_json(const std::vector<float>& values) {
  return OrderedJson::parse(fmt::format("[{}]", fmt::join(values, ",")));
}

}  // namespace

std::string to_json(const Prediction& prediction) {
  using Kind = Prediction::Kind;
  OrderedJson json{{"input", prediction.input}};
  switch (prediction.kind) {
    case Kind::Label:
      json.update(
          {{"label", prediction.label}, {"index", prediction.index}, {"score", prediction.score}});
      break;
    case Kind::Labels:
      json.update({{"labels", prediction.labels}, {"scores", floats_in_json(prediction.values)}});
      break;
    case Kind::Values:
      json["value"] = prediction.values.size() == 1 ? floats_in_json(prediction.values)[0]
                                                    : floats_in_json(prediction.values);
      if (prediction.value) json["value"] = *prediction.value;
      break;
    case Kind::Embedding: json["embedding"] = floats_in_json(prediction.values); break;
    case Kind::Mask:
      json.update({{"mask", prediction.mask.string()},
                   {"overlay", prediction.overlay.string()},
                   {"labels", prediction.labels},
                   {"shares", floats_in_json(prediction.values)}});
      break;
    case Kind::Boxes:
      json.update({{"boxes", OrderedJson::array()}, {"overlay", prediction.overlay.string()}});
      for (const auto& [label, index, score, box, mask] : prediction.boxes) {
        json["boxes"].push_back({{"label", label},
                                 {"index", index},
                                 {"score", score},
                                 {"box", floats_in_json(std::vector(box.begin(), box.end()))}});
        if (!mask.empty()) json["boxes"].back()["mask"] = mask.string();
      }
      break;
    case Kind::Spans:
      json["spans"] = OrderedJson::array();
      for (const auto& [text, label, begin, end, score] : prediction.spans) {
        json["spans"].push_back(
            {{"text", text}, {"label", label}, {"begin", begin}, {"end", end}, {"score", score}});
      }
  }
  if (prediction.truncated) json["truncated"] = true;
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace impel
