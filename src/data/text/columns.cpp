#include "data/text/columns.h"

#include <algorithm>
#include <set>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/format.h"

namespace impel::data {
namespace {

using Names = std::vector<std::string>;
using Indices = std::vector<size_t>;

constexpr size_t kRowsToJudgeBy = 2000;

Names label_names() {
  return {"label",  "labels", "target", "class", "category", "sentiment",
          "intent", "topic",  "tags",   "score", "rating",   "stars"};
}

Names text_names() {
  return {"text", "sentence", "review", "content", "comment", "message", "body", "document"};
}

std::vector<Names> pair_names() {
  return {{"sentence1", "sentence2"}, {"premise", "hypothesis"}, {"question1", "question2"},
          {"question", "sentence"},   {"text1", "text2"},        {"text_a", "text_b"}};
}

Names prompt_names() {
  return {"prompt", "instruction", "question", "source", "src", "input", "article", "text", "en"};
}

Names answer_names() {
  return {"completion", "response", "answer", "output", "target", "tgt", "translation", "summary"};
}

bool holds(const Indices& indices, size_t index) { return std::ranges::count(indices, index) > 0; }

Indices first_named(const Table& table, const Names& names, const Indices& taken) {
  for (const std::string& name : names) {
    if (const auto found = table.find(name); found && !holds(taken, *found)) return {*found};
  }
  return {};
}

// Nothing unless it has them all.
Indices all_named(const Table& table, const Names& names, const Indices& taken) {
  Indices found;
  for (const std::string& name : names) {
    // A number says nothing of what another file holds there.
    const Indices one = to_number(name) ? Indices{} : first_named(table, {name}, taken);
    if (one.empty()) return {};
    found.push_back(one[0]);
  }
  return found;
}

Indices asked_for(const Table& table, const Names& given) {
  Indices found;
  for (const std::string& name : given) found.push_back(table.column(name));
  return found;
}

enum class Content : uint8_t { Empty, Identifiers, Values, Sentences };

Content content_of(const Table& table, size_t column) {
  std::set<std::string_view> distinct;
  size_t filled = 0;
  size_t spaced = 0;
  size_t fractions = 0;
  // Evenly, since a file may be sorted by its labels.
  const size_t step = ceil_div(std::ssize(table.rows), kRowsToJudgeBy);
  for (size_t i = 0; i < table.rows.size(); i += step) {
    const std::string_view cell = trimmed(table.rows[i].cells[column]);
    if (cell.empty()) continue;
    ++filled;
    distinct.insert(cell);
    const bool is_list = cell.starts_with('[') && cell.ends_with(']');
    const bool is_prose = cell.find(' ') != std::string_view::npos || cell.size() > 40;
    spaced += is_prose && !is_list ? 1 : 0;
    fractions += to_number(cell) && cell.find_first_of(".,") != std::string_view::npos ? 1 : 0;
  }
  if (filled == 0) return Content::Empty;
  if (3 * spaced >= filled && 4 * distinct.size() > filled) return Content::Sentences;
  const bool all_differ = distinct.size() == filled && filled > 3;
  return all_differ && fractions == 0 ? Content::Identifiers : Content::Values;
}

Indices with_content(const Table& table, Content content, const Indices& taken) {
  Indices found;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    if (!holds(taken, i) && content_of(table, i) == content) found.push_back(i);
  }
  return found;
}

// For texts that are short or often repeated, and so look like identifiers or labels.
Indices much_the_longest(const Table& table, const Indices& taken) {
  std::vector<std::pair<size_t, size_t>> sizes;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    size_t bytes = 0;
    for (const Row& row : table.rows) bytes += to_number(row.cells[i]) ? 0 : row.cells[i].size();
    if (!holds(taken, i)) sizes.emplace_back(bytes, i);
  }
  std::ranges::sort(sizes, std::greater());
  if (sizes.empty() || (sizes.size() > 1 && sizes[0].first <= 2 * sizes[1].first)) return {};
  return {sizes[0].second};
}

[[noreturn]] void ask(const Table& table, std::string_view what, std::string_view flag) {
  fail("{}: cannot tell which of the columns {} holds the {}. Name it with {}.", table.file->name(),
       first_few(table.columns, 12), what, flag);
}

Indices joined(Indices a, const Indices& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

void check_apart(const Table& table, const Columns& columns) {
  for (const size_t column : columns.text) {
    if (!holds(columns.target, column)) continue;
    fail("{}: the column '{}' is both a text and the target", table.file->name(),
         table.columns[column]);
  }
}

}  // namespace

Table read_text_table(const Path& path, const Wish& wish) {
  std::vector<Names> lists = pair_names();
  lists.insert(lists.end(), {label_names(),
                             text_names(),
                             prompt_names(),
                             answer_names(),
                             wish.given.text,
                             wish.given.target,
                             wish.usual_text,
                             wish.usual_target,
                             {"messages", "conversations", "tokens"}});
  Names known;
  for (const Names& list : lists) known.insert(known.end(), list.begin(), list.end());
  return read_table(path, known);
}

Indices find_texts(const Table& table, const Wish& wish, const Indices& taken) {
  if (wish.given.text.size() > 2) fail("--text takes one column, or the two of a pair");
  if (!wish.given.text.empty()) return asked_for(table, wish.given.text);
  if (Indices usual = all_named(table, wish.usual_text, taken); !usual.empty()) return usual;
  for (const Names& pair : pair_names()) {
    if (Indices both = all_named(table, pair, taken); !both.empty()) return both;
  }
  if (Indices named = first_named(table, text_names(), taken); !named.empty()) return named;
  Indices found = with_content(table, Content::Sentences, taken);
  if (found.empty()) found = much_the_longest(table, taken);
  if (found.size() == 1 || (found.size() == 2 && wish.usual_text.size() != 1)) return found;
  ask(table, "text", "--text");
}

std::string_view text_in(const Table& table, const Row& row, size_t column) {
  if (row.cells[column].data() != nullptr) return row.cells[column];
  fail("{}: has no '{}'", table.place_of(row), table.columns[column]);
}

Columns find_labelled(const Table& table, const Wish& wish) {
  Columns columns{.target = asked_for(table, wish.given.target)};
  const Indices given_text = asked_for(table, wish.given.text);
  if (columns.target.empty()) columns.target = all_named(table, wish.usual_target, given_text);
  if (columns.target.empty()) columns.target = first_named(table, label_names(), given_text);
  columns.text = find_texts(table, wish, columns.target);
  check_apart(table, columns);
  if (!columns.target.empty() || wish.tasks == std::vector{TextTask::Mask}) return columns;

  columns.target = with_content(table, Content::Values, columns.text);
  if (columns.target.size() == 1) return columns;
  const bool has_only_texts = table.columns.size() == columns.text.size();
  if (!has_only_texts || !wish.allows(TextTask::Mask))
    ask(table, "label", "--target, or pretrain with --task mask");
  return columns;
}

Columns find_answered(const Table& table, const Wish& wish) {
  if (wish.given.target.size() > 1) fail("--target takes one column for a model that writes");
  Columns columns{asked_for(table, wish.given.text), asked_for(table, wish.given.target)};
  auto& [text, target] = columns;
  if (wish.tasks == std::vector{TextTask::Continue}) return {find_texts(table, wish)};
  if (text.empty()) text = all_named(table, wish.usual_text, target);
  if (target.empty()) target = all_named(table, wish.usual_target, text);
  if (target.empty()) target = first_named(table, answer_names(), text);
  if (target.empty() && wish.allows(TextTask::Continue)) {
    // Documents come with titles and sources, which are no answers.
    const Indices documents = text.empty() ? first_named(table, text_names(), {}) : text;
    if (!documents.empty()) return {documents, first_named(table, {"label"}, documents)};
  }
  if (text.empty()) {
    text = first_named(table, prompt_names(), target);
    if (!text.empty())
      text = joined(text, first_named(table, {"input", "context"}, joined(text, target)));
  }
  for (Indices* side : {&text, &target}) {
    if (!side->empty()) continue;
    const Indices taken = joined(text, target);
    Indices rest = with_content(table, Content::Sentences, taken);
    const size_t wanted = text.empty() && target.empty() ? 2 : 1;
    if (rest.size() < wanted && table.columns.size() == 2) {
      rest = {0, 1};
      std::erase_if(rest, [&](size_t column) { return holds(taken, column); });
    }
    if (!rest.empty() && rest.size() <= wanted) *side = {rest[0]};
  }
  if (text.empty()) text = find_texts(table, wish, target);
  if (target.empty() && !wish.allows(TextTask::Continue)) ask(table, "answer", "--target");
  check_apart(table, columns);
  return columns;
}

}  // namespace impel::data
