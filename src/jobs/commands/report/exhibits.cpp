#include "jobs/commands/report/exhibits.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "data/sequences.h"
#include "impel/ops.h"
#include "impel/random.h"
#include "jobs/commands/objective.h"
#include "jobs/running.h"

namespace impel {
namespace {

// The page names the data, so of a path the file and its folder are enough.
std::string shortened(const std::filesystem::path& place) {
  return (place.parent_path().filename() / place.filename()).string();
}

constexpr size_t kMostMistakes = 12;
constexpr size_t kMostMasks = 4;

// Reads a batch's rows, and keeps those that the model does worst on.
class Curator {
 public:
  Curator(const Course& course, Exhibits& exhibits)
      : course_(course),
        data_(*course.data.validation),
        labels_(course.setup.labels),
        exhibits_(exhibits) {}

  void judge(int64_t sample, std::span<const float> output, std::span<const float> target) {
    const std::string& task = course_.setup.task;
    if (task == "classify") return judge_class(sample, output, static_cast<int64_t>(target[0]));
    if (task == "multi-label") return judge_labels(sample, output, target);
    if (task == "regress") return judge_numbers(sample, output, target);
    judge_places(sample, output, target);
  }

  void finish() {
    for (Case& each : worst_) {
      const Tensors fields = read_batch(data_, {&each.sample, 1});
      Exhibit& exhibit = each.exhibit;
      exhibit.place = shortened(data_.locate(0, each.sample));
      if (course_.tokenizer) {
        show_text(each, fields);
      } else if (fields[0].rank() == 4) {
        exhibit.pictures.push_back(thumbnail(fields[0]));
      }
      if (shows_masks()) {
        exhibit.pictures.push_back(thumbnail(fields[0], each.labelled));
        exhibit.pictures.push_back(thumbnail(fields[0], each.chosen));
      }
      (shows_masks() ? exhibits_.masks : exhibits_.mistakes).push_back(std::move(exhibit));
    }
  }

 private:
  struct Case {
    double badness = 0;
    int64_t sample = 0;
    Exhibit exhibit;
    // For each pixel or token.
    std::vector<int64_t> labelled;
    std::vector<int64_t> chosen;
  };

  [[nodiscard]] bool shows_masks() const { return course_.setup.task == "segment"; }

  void keep(Case found) {
    worst_.insert(std::ranges::upper_bound(worst_, found.badness, std::greater(), &Case::badness),
                  std::move(found));
    worst_.resize(std::min(worst_.size(), shows_masks() ? kMostMasks : kMostMistakes));
  }

  void judge_class(int64_t sample, std::span<const float> output, int64_t label) {
    const Prediction said = interpret(output, labels_, ScoreKind::OneLabel);
    if (said.index == label || label < 0) return;
    keep({output[said.index] - output[label],
          sample,
          {.expected = labels_[label],
           .given = fmt::format("{} ({:.0f}%)", said.label, 100 * said.score)}});
  }

  void judge_labels(int64_t sample, std::span<const float> output, std::span<const float> target) {
    std::vector<std::string> expected;
    double badness = 0;
    for (size_t i = 0; i < output.size(); ++i) {
      if (target[i] > 0.5) expected.push_back(labels_[i]);
      if ((target[i] > 0.5) != (output[i] > 0)) badness += std::abs(output[i]);
    }
    const auto listed = [](const std::vector<std::string>& names) {
      return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
    };
    const Prediction said = interpret(output, labels_, ScoreKind::ManyLabels);
    if (badness > 0)
      keep({badness, sample, {.expected = listed(expected), .given = listed(said.labels)}});
  }

  void judge_numbers(int64_t sample, std::span<const float> output, std::span<const float> target) {
    std::vector<double> expected(target.begin(), target.end());
    std::vector<double> given(output.begin(), output.end());
    double badness = 0;
    for (size_t i = 0; i < given.size(); ++i) {
      if (course_.in_units) expected[i] = course_.in_units(expected[i]);
      if (course_.in_units) given[i] = course_.in_units(given[i]);
      badness += std::abs(given[i] - expected[i]);
    }
    if (given.size() == 1) exhibits_.numbers.emplace_back(expected[0], given[0]);
    keep({badness,
          sample,
          {.expected = fmt::format("{:.6g}", fmt::join(expected, ", ")),
           .given = fmt::format("{:.6g}", fmt::join(given, ", "))}});
  }

  // The output is then each place's class.
  void judge_places(int64_t sample, std::span<const float> output, std::span<const float> target) {
    Case found{0, sample, {}, {target.begin(), target.end()}, {output.begin(), output.end()}};
    double counted = 0;
    for (size_t i = 0; i < target.size(); ++i) {
      counted += found.labelled[i] == data::kIgnored ? 0 : 1;
      found.badness += found.labelled[i] != data::kIgnored && output[i] != target[i] ? 1 : 0;
    }
    if (counted == 0 || (found.badness == 0 && !shows_masks())) return;
    if (shows_masks()) {
      found.badness /= counted;
      found.exhibit.given = fmt::format("{:.1f}% of the pixels are wrong", 100 * found.badness);
    }
    keep(std::move(found));
  }

  void show_text(Case& shown, const Tensors& fields) const {
    const Tokenizer& tokenizer = course_.tokenizer.value();
    std::vector<int32_t> ids = fields[0].to_vector<int32_t>();
    ids.resize(fields[1].to_vector<int32_t>()[0]);
    Exhibit& exhibit = shown.exhibit;
    exhibit.text = tokenizer.decode(ids);
    for (size_t i = 0; i < std::min(ids.size(), shown.labelled.size()); ++i) {
      if (shown.labelled[i] == data::kIgnored || shown.labelled[i] == shown.chosen[i]) continue;
      const std::string word = tokenizer.decode({&ids[i], 1});
      exhibit.expected += fmt::format("{}: {}\n", word, labels_[shown.labelled[i]]);
      exhibit.given += fmt::format("{}: {}\n", word, labels_[shown.chosen[i]]);
    }
  }

  const Course& course_;
  const Dataset& data_;
  const std::vector<std::string>& labels_;
  Exhibits& exhibits_;
  std::vector<Case> worst_;
};

}  // namespace

Exhibits gather_exhibits(const Course& course, const TrainPlan& plan, const Execution& execution) {
  const CompileOptions options = options_for(plan.placement, {});
  const UseDevice host(host_of(plan.placement.device));
  if (course.write_samples) return {.texts = course.write_samples(execution)};
  if (course.setup.labels.empty()) return {};

  const Dataset& data = *course.data.validation;
  const bool has_places = course.setup.task == "segment" || course.setup.task == "tag";
  const int64_t most = course.setup.task == "segment" ? 32 : 1024;
  Exhibits exhibits{.samples = std::min(data.size(), most)};
  std::vector<int64_t> samples(exhibits.samples);
  for (int64_t i = 0; i < exhibits.samples; ++i) samples[i] = i * data.size() / exhibits.samples;
  if (const std::vector<int64_t> lengths = data.lengths(); !lengths.empty()) {
    std::ranges::stable_sort(samples, {}, [&](int64_t sample) { return lengths[sample]; });
  }

  const UseMode mode(*course.model, false);
  const UseGenerator random(Generator{});
  const auto run = compile(
      [task = complete(course.task, *course.model), has_places](const Tensors& batch) {
        const auto [output, target] = attempt(task, batch);
        return Tensors{cast(has_places ? argmax(output) : output, DType::F32),
                       cast(target, DType::F32)};
      },
      options);
  // No more than validation took at once, so that it fits.
  const int64_t share =
      plan.micro_batch_size > 0 ? plan.micro_batch_size : plan.batch_size / plan.ranks;
  const size_t batch_size = std::clamp<int64_t>(share, 1, has_places ? 1 : 64);
  Curator curator(course, exhibits);
  for (std::span<const int64_t> rest = samples; !rest.empty();) {
    const std::span part = rest.first(std::min(batch_size, rest.size()));
    rest = rest.subspan(part.size());
    const Tensors results = run(read_batch(data, part));
    const std::vector<float> outputs = results[0].to_vector();
    const std::vector<float> targets = results[1].to_vector();
    const auto row = [&](const std::vector<float>& all, size_t i) {
      return std::span(all).subspan(i * all.size() / part.size(), all.size() / part.size());
    };
    for (size_t i = 0; i < part.size(); ++i)
      curator.judge(part[i], row(outputs, i), row(targets, i));
  }
  curator.finish();
  return exhibits;
}

}  // namespace impel
