#include "jobs/commands/plan/catalogue.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/files.h"
#include "base/spelling.h"
#include "text/field.h"

namespace impel::planning {
namespace {

constexpr std::string_view kBuiltIn =
#include "gpus.json.inc"
    ;

struct Figure {
  const char* key;
  double Card::* value;
  bool needed = true;
  double least = 1e-3;
};

constexpr Figure kFigures[] = {{"fp32_tflops", &Card::fp32_tflops},
                               {"tf32_tflops", &Card::tf32_tflops, false},
                               {"bf16_tflops", &Card::bf16_tflops, false},
                               {"fp16_tflops", &Card::fp16_tflops, false},
                               {"memory_gib", &Card::memory_gib},
                               {"bandwidth_gb_per_s", &Card::bandwidth_gb_per_s},
                               {"l2_mib", &Card::l2_mib},
                               {"shared_kib", &Card::shared_kib, false},
                               {"multiprocessors", &Card::multiprocessors, true, 1},
                               {"host_link_gb_per_s", &Card::host_link_gb_per_s},
                               {"peer_link_gb_per_s", &Card::peer_link_gb_per_s},
                               {"per_machine", &Card::per_machine, true, 1},
                               {"network_gb_per_s", &Card::network_gb_per_s},
                               {"watts", &Card::watts},
                               {"dollars_per_hour", &Card::dollars_per_hour, false, 0},
                               {"dollars", &Card::dollars, false, 0}};
constexpr double kLargestFigure = 1e7;

std::string plain_name(std::string name) {
  std::ranges::replace_if(name, [](char letter) { return letter == ' ' || letter == '_'; }, '-');
  return lower_case(name);
}

void read_figure(std::string_view key, const text::Field& field, Card& card) {
  const auto* figure = std::ranges::find(kFigures, key, &Figure::key);
  if (figure == std::end(kFigures)) {
    std::vector<std::string> keys;
    for (const Figure& each : kFigures) keys.emplace_back(each.key);
    if (const auto nearest = nearest_spelling(key, keys)) {
      field.refuse("is no figure of a card; did you mean {}?", keys[*nearest]);
    }
    field.refuse("is no figure of a card. They are {}.", fmt::join(keys, ", "));
  }
  const double value = field.number();
  if (value < figure->least || value > kLargestFigure) {
    field.refuse("must be from {} to {:.0f}, not {}", figure->least, kLargestFigure, value);
  }
  card.*figure->value = value;
}

void read_card(const text::Field& entry, Card& card) {
  entry.for_each_member([](std::string_view key, const text::Field& field) {
    if (key == "title" || key == "caveat" || key == "figures") return;
    field.refuse("a card has a title, a caveat, and its numbers in the list 'figures'");
  });
  card.title = std::string(entry["title"].text_or(card.title));
  card.caveat = std::string(entry["caveat"].text_or(card.caveat));
  const text::Field groups = entry["figures"];
  for (size_t i = 0; i < groups.size(); ++i) {
    groups.at(i).for_each_member([&](std::string_view key, const text::Field& field) {
      if (key != "source" && key != "date") read_figure(key, field, card);
    });
  }
  for (const Figure& figure : kFigures) {
    if (!figure.needed || card.*figure.value > 0) continue;
    entry.refuse("is a new card, but has no {}. To change one, name it as --compare does.",
                 figure.key);
  }
}

void add_cards(std::string_view json, std::string source, std::vector<Card>& cards) {
  const text::Document document(json, std::move(source));
  document.root().for_each_member([&](std::string_view key, const text::Field& entry) {
    const std::string name = plain_name(std::string(key));
    const auto known = std::ranges::find(cards, name, &Card::name);
    read_card(entry, known != cards.end() ? *known : cards.emplace_back(Card{name, name}));
  });
}

}  // namespace

double Card::flops_per_second(Precision precision) const {
  if (precision == Precision::Tf32) return 1e12 * tf32_tflops;
  if (precision == Precision::Bf16) return 1e12 * bf16_tflops;
  return 1e12 * (precision == Precision::Fp16 ? fp16_tflops : fp32_tflops);
}

Precision Card::best_precision() const {
  if (bf16_tflops > 0) return Precision::Bf16;
  return fp16_tflops > 0 ? Precision::Fp16 : Precision::Fp32;
}

std::vector<Card> read_catalogue(const Path& file) {
  std::vector<Card> cards;
  add_cards(kBuiltIn, "the built-in catalogue", cards);
  if (!file.empty()) add_cards(MappedFile(file).text(), file.string(), cards);
  return cards;
}

const Card& find_card(const std::vector<Card>& cards, std::string name) {
  name = plain_name(std::move(name));
  std::vector<std::string> names;
  std::vector<std::string> near;
  for (const Card& card : cards) {
    if (card.name == name) return card;
    names.push_back(card.name);
    if (card.name.find(name) != std::string::npos) near.push_back(card.name);
  }
  if (const auto nearest = nearest_spelling(name, names); nearest && near.empty()) {
    near = {names[*nearest]};
  }
  if (near.empty()) {
    fail("there is no GPU {} in the catalogue. It has {}.", text::quote(name),
         fmt::join(names, ", "));
  }
  fail("there is no GPU {} in the catalogue; did you mean {}?", text::quote(name),
       fmt::join(near, " or "));
}

}  // namespace impel::planning
