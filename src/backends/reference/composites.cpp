// Written from the definitions, so that they check the decompositions too.
#include <algorithm>
#include <cmath>

#include "backends/reference/kernels.h"
#include "base/random_bits.h"
#include "runtime/backend.h"

namespace impel::reference {
namespace {

using namespace ir;
using Row = std::vector<double>;

// Lets `change` rewrite each set of elements that differ along `axes` alone.
void map_rows(const Array& x, const Axes& axes, Array& y, FunctionRef<void(Row&)> change) {
  Dims rows = x.shape.dims();
  Dims row_shape(rows.size(), 1);
  for (const int axis : axes) std::swap(rows[axis], row_shape[axis]);
  for_each_index(rows, [&](const Dims& first) {
    std::vector<size_t> places;
    for_each_index(row_shape,
                   [&](const Dims& offset) { places.push_back(x.flat(first) + x.flat(offset)); });
    Row row;
    for (const size_t place : places) row.push_back(x.elements[place].real());
    change(row);
    for (size_t i = 0; i < row.size(); ++i) y.elements[places[i]] = Number::from_real(row[i]);
  });
}

// Turns scores into log-probabilities, and returns their log-sum-exp.
double to_log_probabilities(Row& row) {
  double largest = -kInfinity;
  for (const double x : row) largest = std::max(largest, x);
  double total = 0;
  for (const double x : row) total += std::exp(x - largest);
  for (double& x : row) x = x - largest - std::log(total);
  return largest + std::log(total);
}

class Attention {
 public:
  Attention(const Arrays& in, const AttentionAttrs& options)
      : in_(in), options_(options), group_(in[0].shape[2] / in[1].shape[2]) {}

  void run_query(int64_t b, int64_t h, int64_t i, Arrays& out) const {
    Row row;
    for (int64_t j = 0; j < length(b); ++j) row.push_back(score(b, h, i, j));
    if (std::ranges::all_of(row, [](double x) { return x == -kInfinity; })) {
      return out[1].set({b, h, i}, -kInfinity);
    }
    out[1].set({b, h, i}, to_log_probabilities(row));
    const size_t line = out[1].flat({b, h, i}) + b * options_.other_heads * in_[0].shape[1];
    const size_t result = out[0].flat({b, i, h, 0});
    for (int64_t j = 0; j < std::ssize(row); ++j) {
      const double weight = std::exp(row[j]) * kept(line * in_[1].shape[1] + j);
      const size_t value = in_[2].flat({b, j, h / group_, 0});
      for (int64_t d = 0; d < in_[2].shape[3]; ++d) {
        Number& total = out[0].elements[result + d];
        total = Number::from_real(total.real() + weight * in_[2].elements[value + d].real());
      }
    }
  }

 private:
  static bool has(int input) { return input != AttentionAttrs::kAbsent; }

  [[nodiscard]] int64_t length(int64_t b) const {
    const int64_t keys = in_[1].shape[1];
    if (!has(options_.lengths)) return keys;
    return std::clamp<int64_t>(in_[options_.lengths].elements[b].whole(), 0, keys);
  }

  [[nodiscard]] double score(int64_t b, int64_t h, int64_t i, int64_t j) const {
    const int64_t last = options_.from_end ? i + length(b) - in_[0].shape[1] : i;
    if (options_.causal && j > last) return -kInfinity;
    const bool masked = has(options_.mask) && in_[options_.mask][{b, h, i, j}].whole() == 0;
    const size_t query = in_[0].flat({b, i, h, 0});
    const size_t key = in_[1].flat({b, j, h / group_, 0});
    double dot = 0;
    for (int64_t d = 0; d < in_[0].shape[3]; ++d) {
      dot += in_[0].elements[query + d].real() * in_[1].elements[key + d].real();
    }
    const double bias = has(options_.bias) ? in_[options_.bias].real({b, h, i, j}) : 0;
    return dot * options_.scale + bias + (masked ? -kInfinity : 0);
  }

  // What dropout multiplies the weight at `position` by.
  [[nodiscard]] double kept(uint64_t position) const {
    if (!has(options_.random)) return 1;
    const auto& random = in_[options_.random].elements;
    const float draw = random_uniform(random[0].whole(), random[1].whole() + position);
    return draw < options_.dropout ? 0 : 1 / (1.0 - options_.dropout);
  }

  const Arrays& in_;
  const AttentionAttrs& options_;
  int64_t group_;
};

}  // namespace

void softmax(const Arrays& in, const Attrs& attrs, Arrays& out) {
  map_rows(in[0], {std::get<AxisAttrs>(attrs).axis}, out[0], [](Row& row) {
    to_log_probabilities(row);
    for (double& x : row) x = std::exp(x);
  });
}

void log_softmax(const Arrays& in, const Attrs& attrs, Arrays& out) {
  map_rows(in[0], {std::get<AxisAttrs>(attrs).axis}, out[0],
           [](Row& row) { to_log_probabilities(row); });
}

void normalize(const Arrays& in, const Attrs& attrs, Arrays& out) {
  const auto& norm = std::get<NormalizeAttrs>(attrs);
  map_rows(in[0], norm.axes, out[0], [&](Row& row) {
    const auto count = static_cast<double>(row.size());
    double total = 0;
    for (const double x : row) total += x;
    const double mean = norm.center ? total / count : 0;
    double squares = 0;
    for (const double x : row) squares += (x - mean) * (x - mean);
    for (double& x : row) x = (x - mean) / std::sqrt(squares / count + norm.epsilon);
  });
}

void cross_entropy(const Arrays& in, const Attrs& attrs, Arrays& out) {
  Array log_probabilities = in[0];
  map_rows(in[0], {1}, log_probabilities, [](Row& row) { to_log_probabilities(row); });
  const IndexAttrs classes{.size = in[0].shape[1], .labels = true};
  for (int64_t row = 0; row < in[0].shape[0]; ++row) {
    const int64_t label = in[1].elements[row].whole();
    if (label == std::get<CrossEntropyAttrs>(attrs).ignore) continue;
    if (runtime::resolve_index(label, classes) < 0) runtime::fail_out_of_range(label, classes);
    out[0].set({row, 0}, 0 - log_probabilities.real({row, label}));
  }
}

void attention(const Arrays& in, const Attrs& attrs, Arrays& out) {
  const Attention kernel(in, std::get<AttentionAttrs>(attrs));
  for_each_index(out[1].shape, [&](const Dims& at) { kernel.run_query(at[0], at[1], at[2], out); });
}

}  // namespace impel::reference
