#include "conformance/table.h"

#include <cctype>
#include <ostream>

#include "impel/gradient.h"

namespace impel::test {

void Table::add(std::string name, Flags flags, std::vector<Input> inputs, Function function) {
  cases_.push_back({std::move(name), std::move(inputs), std::move(function), flags});
}

void Table::add(std::string name, Flags flags, std::vector<Input> inputs,
                std::function<Tensor(Args)> function) {
  add(std::move(name), flags, std::move(inputs),
      [function = std::move(function)](Args x) { return Tensors{function(x)}; });
}

std::vector<Case> cases(bool (*keep)(const Case&)) {
  Table table;
  for (const auto add : {add_elementwise, add_reductions, add_rearranging, add_products, add_layers,
                         add_images, add_fusions}) {
    add(table);
  }
  std::vector<Case> rows = table.cases();
  if (keep != nullptr) std::erase_if(rows, std::not_fn(keep));
  return rows;
}

std::string test_name(const Case& row) {
  std::string name;
  for (const unsigned char letter : row.name) {
    if (std::isalnum(letter) != 0) {
      name += static_cast<char>(letter);
    } else if (!name.ends_with('_')) {
      name += '_';
    }
  }
  return name;
}

std::ostream& operator<<(std::ostream& out, const Case& row) { return out << row.name; }

std::vector<size_t> float_positions(Args tensors) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (is_float(tensors[i].dtype())) positions.push_back(i);
  }
  return positions;
}

Tensors pick(Args tensors, const std::vector<size_t>& positions) {
  Tensors picked;
  for (const size_t position : positions) picked.push_back(tensors[position]);
  return picked;
}

Tensors replace(Tensors tensors, const std::vector<size_t>& positions, Args others) {
  for (size_t i = 0; i < positions.size(); ++i) tensors[positions[i]] = others[i];
  return tensors;
}

Tensors weights_for(Args results) {
  Tensors weights;
  for (const size_t position : float_positions(results)) {
    // Mostly positive, so that long sums of them stay clear of zero.
    const Tensor steps = make(whole(results[position].shape(), -31, 64), 100 + position);
    std::vector<float> values = steps.to_vector();
    for (float& value : values) value = (2 * value + 1) / 128;
    weights.emplace_back(values, steps.shape());
  }
  return weights;
}

Tensor weighted_sum(Args results, Args weights) {
  const Tensors floats = pick(results, float_positions(results));
  Tensor total = zeros({});
  for (size_t i = 0; i < floats.size(); ++i) {
    total = total + sum(cast(floats[i], DType::F32) * weights[i]);
  }
  return total;
}

Tensors results_and_gradients(const Case& row, Args inputs, Args weights) {
  const std::vector<size_t> floats = float_positions(inputs);
  ValueAndGrad found = value_and_grad([&](Args x) {
    Tensors results = row.function(replace(inputs, floats, x));
    results.insert(results.begin(), weighted_sum(results, weights));
    return results;
  })(pick(inputs, floats));
  found.extras.insert(found.extras.end(), found.grads.begin(), found.grads.end());
  return found.extras;
}

bool has_gradients(const Case& row, Args inputs, Args results) {
  return !row.has(kNoGradient) && !float_positions(inputs).empty() &&
         !float_positions(results).empty();
}

}  // namespace impel::test
