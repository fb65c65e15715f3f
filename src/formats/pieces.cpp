#include "formats/pieces.h"

#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "formats/json.h"

namespace impel {
namespace {

constexpr const char* kPiecesKey = "pieces";

struct Found {
  Piece place;
  Tensor values;

  [[nodiscard]] int64_t hand_size() const { return place.whole.elements() / place.hands; }
  [[nodiscard]] int64_t end() const {
    return std::min(place.first + values.elements(), hand_size());
  }
};

Piece read_piece(const Json& json) {
  const Piece piece{json.at("whole").get<Dims>(), json.at("run"), json.at("hands"), json.at("hand"),
                    json.at("first")};
  const int64_t elements = piece.whole.elements();
  const bool sound = piece.run > 0 && piece.hands > 0 && elements % piece.hands == 0 &&
                     elements / piece.hands % piece.run == 0 && piece.hand >= 0 &&
                     piece.hand < piece.hands && piece.first >= 0 && piece.first <= 2 * elements;
  if (!sound) fail("a piece lies outside its tensor");
  return piece;
}

// Each hand must be covered from its start to its end, with no gap and no overlap.
void check_cover(std::vector<Found>& pieces, const std::string& name) {
  std::ranges::sort(pieces, {},
                    [](const Found& x) { return std::pair(x.place.hand, x.place.first); });
  const Found& model = pieces.front();
  int64_t covered = 0;
  bool fits = true;
  for (const Found& each : pieces) {
    const Piece& place = each.place;
    const bool is_alike = place.whole == model.place.whole && place.run == model.place.run &&
                          place.hands == model.place.hands &&
                          each.values.dtype() == model.values.dtype();
    if (is_alike && each.end() <= place.first) continue;
    fits = fits && is_alike && covered == place.hand * each.hand_size() + place.first;
    covered += each.end() - place.first;
  }
  if (!fits || covered != model.place.whole.elements()) {
    fail("the pieces of '{}' do not fit together", name);
  }
}

void fill(const Found& piece, std::span<std::byte> whole) {
  const Piece& place = piece.place;
  const int64_t width = size_of(piece.values.dtype());
  const std::span bytes = piece.values.bytes();
  for (int64_t at = place.first; at < piece.end();) {
    const int64_t count = std::min(place.run - at % place.run, piece.end() - at);
    const int64_t to = (at / place.run * place.hands + place.hand) * place.run + at % place.run;
    std::ranges::copy(bytes.subspan((at - place.first) * width, count * width), &whole[to * width]);
    at += count;
  }
  release_if_mapped(bytes);
}

TensorFile joined(const std::vector<TensorFile>& files) {
  TensorFile all{.metadata = files.at(0).metadata};
  all.metadata.erase(kPiecesKey);
  std::map<std::string, std::vector<Found>> found;
  for (const TensorFile& file : files) {
    const auto text = file.metadata.find(kPiecesKey);
    const Json places = text == file.metadata.end()
                            ? Json::object()
                            : parse_json_object(text->second, "the list of pieces");
    for (const auto& [name, tensor] : file.tensors) {
      if (places.contains(name)) {
        found[name].push_back({read_piece(places.at(name)), tensor});
      } else if (!all.tensors.emplace(name, tensor).second) {
        fail("'{}' is there twice", name);
      }
    }
  }
  for (auto& [name, pieces] : found) {
    check_cover(pieces, name);
    const TensorType type{pieces[0].values.dtype(), pieces[0].place.whole};
    all.tensors[name] = Tensor::deferred(type, [all_of_them = pieces](std::span<std::byte> whole) {
      for (const Found& piece : all_of_them) fill(piece, whole);
    });
  }
  return all;
}

}  // namespace

void describe_pieces(const std::map<std::string, Piece>& pieces, TensorFile& file) {
  Json json = Json::object();
  for (const auto& [name, piece] : pieces) {
    json[name] = {{"whole", piece.whole.dims()},
                  {"run", piece.run},
                  {"hands", piece.hands},
                  {"hand", piece.hand},
                  {"first", piece.first}};
  }
  if (!pieces.empty()) file.metadata[kPiecesKey] = write_json(json, "the list of pieces");
}

TensorFile join_pieces(const std::vector<TensorFile>& files, std::string_view source) try {
  return joined(files);
} catch (const Error& error) {
  fail("{}: is damaged: {}", source, error.what());
} catch (const Json::exception& error) {
  fail("{}: is damaged: {}", source, error.what());
}

}  // namespace impel
