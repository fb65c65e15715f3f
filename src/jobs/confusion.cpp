#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/format.h"
#include "impel/ops.h"
#include "jobs/confusion_counter.h"

namespace impel {
namespace {

constexpr int64_t kUnlabelled = -100;
// While the host reads a summary, a GPU has this many later batches to get on with.
constexpr size_t kUnreadSummaries = 4;

// A summary is i64: the number of classes, its form, and then the counts of all places or a list of
// places. Two places follow the matrix's own, for labels that are ignored and those out of range.
constexpr int64_t kCounts = 0;
constexpr int64_t kPlaces = 1;
constexpr int64_t kPairs = 2;  // Of a place and its count.

struct ClassCounts {
  double right = 0;
  double labelled = 0;
  double chosen = 0;
};

std::vector<double> by_class(const Confusion& confusion, double (*figure)(const ClassCounts&)) {
  std::vector<ClassCounts> classes(confusion.classes);
  for (const auto& [label, chosen, count] : confusion.cells) {
    classes.at(label).labelled += static_cast<double>(count);
    classes.at(chosen).chosen += static_cast<double>(count);
    if (label == chosen) classes[label].right = static_cast<double>(count);
  }
  std::vector<double> figures(classes.size());
  std::ranges::transform(classes, figures.begin(), [&](const ClassCounts& counts) {
    if (counts.labelled + counts.chosen == 0) return std::nan("");
    return counts.right == 0 ? 0 : figure(counts);
  });
  return figures;
}

}  // namespace

std::vector<int64_t> Confusion::support() const {
  std::vector<int64_t> counts(classes);
  for (const Cell& cell : cells) counts.at(cell.label) += cell.count;
  return counts;
}

std::vector<double> Confusion::precision() const {
  return by_class(*this, [](const ClassCounts& c) { return c.right / c.chosen; });
}

std::vector<double> Confusion::recall() const {
  return by_class(*this, [](const ClassCounts& c) { return c.right / c.labelled; });
}

std::vector<double> Confusion::f1() const {
  return by_class(*this,
                  [](const ClassCounts& c) { return 2 * c.right / (c.labelled + c.chosen); });
}

std::vector<double> Confusion::iou() const {
  return by_class(*this,
                  [](const ClassCounts& c) { return c.right / (c.labelled + c.chosen - c.right); });
}

Tensor ConfusionCounter::summarize(const Tensor& scores, const Tensor& labels) {
  const Tensor chosen = argmax(scores);
  if (chosen.shape() != labels.shape() || !is_integer(labels.dtype())) {
    fail("confusion: the output {} needs integer labels {}, not {}", scores.shape(), chosen.shape(),
         labels.type());
  }
  const int64_t classes = scores.dim(-1);
  const int64_t size = classes * classes;
  const Tensor wide = cast(labels, DType::I64);
  Tensor body = reshape(where(logical_and(wide >= 0, wide < classes), wide * classes + chosen,
                              cast(wide != kUnlabelled, DType::I64) + size),
                        {labels.elements()});
  const int64_t form = size < labels.elements() ? kCounts : kPlaces;
  if (form == kCounts) body = scatter_add(zeros({size + 2}, DType::I64), body, ones_like(body), 0);
  return concatenate({full({1}, classes, DType::I64), full({1}, form, DType::I64), body});
}

void ConfusionCounter::add(Tensor summary) {
  unread_.push_back(std::move(summary));
  if (unread_.size() > kUnreadSummaries) read_oldest();
}

void ConfusionCounter::read_oldest() {
  const std::vector<int64_t> summary = unread_.front().to_vector<int64_t>();
  unread_.pop_front();
  if (classes_ != 0 && classes_ != summary[0]) {
    fail("confusion: one batch has {} classes, and another {}", classes_, summary[0]);
  }
  classes_ = summary[0];
  const auto body = std::span(summary).subspan(2);
  for (int64_t i = 0; i < std::ssize(body); ++i) {
    if (summary[1] == kPairs) {
      if (i % 2 == 1) counts_[body[i - 1]] += body[i];
    } else if (summary[1] == kPlaces) {
      ++counts_[body[i]];
    } else if (body[i] > 0) {
      counts_[i] += body[i];
    }
  }
}

Tensors ConfusionCounter::summaries() {
  while (!unread_.empty()) read_oldest();
  if (classes_ == 0) return {};
  std::vector<int64_t> summary{classes_, kPairs};
  for (const auto& [place, count] : counts_) summary.insert(summary.end(), {place, count});
  return {Tensor(summary, {std::ssize(summary)})};
}

Confusion ConfusionCounter::finish() {
  while (!unread_.empty()) read_oldest();
  const int64_t size = classes_ * classes_;
  if (counts_.contains(size + 1)) {
    fail("confusion: {} of the labels are neither from 0 to {} nor {}", counts_[size + 1],
         classes_ - 1, kUnlabelled);
  }
  Confusion confusion{classes_};
  for (const auto& [place, count] : counts_) {
    if (place < size) confusion.cells.push_back({place / classes_, place % classes_, count});
  }
  return confusion;
}

}  // namespace impel
