#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/base64.h"
#include "jobs/commands/page/parts.h"
#include "jobs/commands/report/report.h"
#include "jobs/commands/svg.h"
#include "text/unicode.h"

namespace impel::page {
namespace {

constexpr int64_t kMostClassesInMatrix = 20;

std::string shortened(std::string_view text) {
  constexpr size_t kLongest = 600;
  if (text.size() <= kLongest) return svg::escaped(text);
  return svg::escaped(text.substr(0, text::valid_length(text.substr(0, kLongest)))) + "…";
}

std::string matrix(const Confusion& confusion, const std::vector<std::string>& labels) {
  const std::vector<int64_t> support = confusion.support();
  const std::vector<double> recall = confusion.recall();
  std::string html = "<tr><th class=\"side\"></th>";
  for (const std::string& label : labels)
    html += fmt::format(R"(<th class="top"><span>{}</span></th>)", shortened(label));
  html += "<th class=\"top\">found</th></tr>\n";
  auto cell = confusion.cells.begin();
  for (int64_t label = 0; label < confusion.classes; ++label) {
    html += fmt::format(R"(<tr><th class="side">{}</th>)", shortened(labels[label]));
    for (int64_t chosen = 0; chosen < confusion.classes; ++chosen) {
      const bool is_counted =
          cell != confusion.cells.end() && cell->label == label && cell->chosen == chosen;
      const auto count = static_cast<double>(is_counted ? (cell++)->count : 0);
      // The root lets a few mistakes show.
      html += fmt::format(R"(<td class="{}" style="--share:{:.0f}%">{}</td>)",
                          label == chosen ? "green" : "orange",
                          60 * std::sqrt(fraction(count, support[label])),
                          is_counted ? svg::with_commas(count) : "·");
    }
    html += fmt::format("<th>{}</th></tr>\n", support[label] > 0 ? percent(recall[label], 1) : "");
  }
  return fmt::format("<div class=\"scroll\"><table class=\"matrix\">\n{}</table></div>\n", html);
}

std::string commonest_confusions(const Confusion& confusion,
                                 const std::vector<std::string>& labels) {
  std::vector<Confusion::Cell> cells = confusion.cells;
  std::erase_if(cells, [](const Confusion::Cell& cell) { return cell.label == cell.chosen; });
  std::ranges::stable_sort(cells, std::greater(), &Confusion::Cell::count);
  cells.resize(std::min<size_t>(cells.size(), kMostClassesInMatrix));
  const std::vector<int64_t> support = confusion.support();
  std::string rows =
      "<tr><th>True</th><th>Predicted</th><th>Times</th><th>Of that class</th></tr>\n";
  for (const auto& [label, chosen, count] : cells) {
    rows += fmt::format("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                        shortened(labels[label]), shortened(labels[chosen]), count,
                        percent(count, support[label]));
  }
  return fmt::format("<table class=\"words\">\n{}</table>\n", rows);
}

// Arrays have no better name than "field 0 of sample 12".
std::string place_text(const std::string& place) {
  constexpr std::string_view kNameless = "field 0 of ";
  return shortened(place.substr(place.starts_with(kNameless) ? kNameless.size() : 0));
}

std::string gallery(const std::vector<Exhibit>& exhibits) {
  std::string html;
  for (const auto& [place, pictures, text, expected, given] : exhibits) {
    std::string images;
    for (const std::string& png : pictures)
      images += fmt::format(R"(<img alt="" src="data:image/png;base64,{}">)", to_base64(png));
    const std::string verdict =
        expected.empty()
            ? shortened(given)
            : fmt::format("<b>{}</b>, taken for {}", shortened(expected), shortened(given));
    html += fmt::format("<div><p>{}</p>{}<small>{}</small></div>\n", images, verdict,
                        place_text(place));
  }
  return fmt::format("<div class=\"gallery{}\">\n{}</div>\n",
                     exhibits[0].pictures.size() > 1 ? " wide" : "", html);
}

std::string listing(const std::vector<Exhibit>& exhibits, std::string_view heads) {
  std::string rows;
  for (const auto& [place, pictures, text, expected, given] : exhibits) {
    rows += fmt::format("<tr><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                        text.empty() ? place_text(place) : shortened(text), shortened(expected),
                        shortened(given));
  }
  return fmt::format("<table class=\"words\">\n<tr>{}</tr>\n{}</table>\n", heads, rows);
}

}  // namespace

std::string confusion_section(const Confusion& confusion, const std::vector<std::string>& labels,
                              bool of_pixels) {
  if (confusion.classes == 0 || confusion.classes != std::ssize(labels)) return "";
  if (confusion.classes > kMostClassesInMatrix) {
    return section("Confusions", fmt::format("The commonest among {} classes.", confusion.classes),
                   commonest_confusions(confusion, labels));
  }
  return section("Confusion matrix",
                 fmt::format("Each row is a true class, and counts what its {} were taken for.",
                             of_pixels ? "pixels" : "validation samples"),
                 matrix(confusion, labels));
}

std::string exhibit_sections(const Exhibits& exhibits) {
  const auto& [samples, mistakes, masks, texts, numbers] = exhibits;
  const std::string tried = counted(samples, "validation sample", "validation samples");
  if (!masks.empty()) {
    return section(
        "Sample masks",
        fmt::format("The worst of {}. Each is the picture, its true mask and the model's.", tried),
        gallery(masks));
  }
  if (!texts.empty()) {
    return section("Sample texts", "From validation samples, taking the likeliest token each time.",
                   listing(texts, "<th>Given</th><th>True</th><th>Written</th>"));
  }
  if (samples == 0) return "";
  if (mistakes.empty())
    return section("Worst mistakes", fmt::format("There are none among {}.", tried), "");
  return section("Worst mistakes",
                 fmt::format("Among {}. A wrong label in the data often shows here.", tried),
                 mistakes[0].pictures.empty()
                     ? listing(mistakes, "<th>Sample</th><th>True</th><th>Predicted</th>")
                     : gallery(mistakes));
}

}  // namespace impel::page
