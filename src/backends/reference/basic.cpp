#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/reference/kernels.h"
#include "runtime/backend.h"

namespace impel::reference {
namespace {

using namespace ir;

// Floats are combined in f64, whatever their type.
Number combine(Fn fn, Number a, Number b, DType dtype) {
  const DType wide = is_float(dtype) ? DType::F32 : dtype;
  return evaluate(fn, {a, b}, wide, wide);
}

Dims indexed(const Dims& index, const Array& indices, const Attrs& attrs) {
  const auto& axis = std::get<IndexAttrs>(attrs);
  const int64_t position = runtime::resolve_index(indices[index].whole(), axis);
  if (position < 0) runtime::fail_out_of_range(indices[index].whole(), axis);
  return moved(index, 1, position);
}

}  // namespace

void map(const Arrays& in, const Attrs& attrs, Arrays& out) {
  const auto [fn, dtype] = std::get<MapAttrs>(attrs);
  for (size_t i = 0; i < out[0].elements.size(); ++i) {
    Arguments arguments;
    for (size_t k = 0; k < in.size(); ++k) arguments[k] = in[k].elements[i];
    out[0].elements[i] = evaluate(fn, arguments, in.back().dtype, dtype);
  }
}

void reduce(const Arrays& in, const Attrs& attrs, Arrays& out) {
  const auto& options = std::get<ReduceAttrs>(attrs);
  std::ranges::fill(out[0].elements, identity_of(options.fn, in[0].dtype));
  Dims row;
  for_each_index(in[0].shape, [&](const Dims& index) {
    row = index;
    for (const int axis : options.axes) row[axis] = 0;
    out[0][row] = combine(options.fn, out[0][row], in[0][index], in[0].dtype);
  });
}

void cumsum(const Arrays& in, const Attrs& attrs, Arrays& out) {
  const int axis = std::get<AxisAttrs>(attrs).axis;
  for_each_index(in[0].shape, [&](const Dims& index) {
    const Number before = index[axis] == 0 ? Number() : out[0][moved(index, axis, index[axis] - 1)];
    out[0][index] = combine(Fn::Add, before, in[0][index], in[0].dtype);
  });
}

void top_k(const Arrays& in, const Attrs& attrs, Arrays& out) {
  const auto& top = std::get<TopKAttrs>(attrs);
  const Array& x = in[0];
  const auto less = [&](Number a, Number b) {
    if (!is_float(x.dtype)) return a.whole() < b.whole();
    return a.real() < b.real() || (!std::isnan(a.real()) && std::isnan(b.real()));
  };
  for_each_index(x.shape.with_dim(top.axis, 1), [&](const Dims& line) {
    std::vector<Number> values;
    values.reserve(x.shape[top.axis]);
    for (int64_t i = 0; i < x.shape[top.axis]; ++i) values.push_back(x[moved(line, top.axis, i)]);
    Dims order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      return top.largest ? less(values[b], values[a]) : less(values[a], values[b]);
    });
    for (int64_t i = 0; i < top.k; ++i) {
      out[0][moved(line, top.axis, i)] = values[order[i]];
      out[1][moved(line, top.axis, i)] = Number::from_whole(order[i]);
    }
  });
}

void pad(const Arrays& in, const Attrs& attrs, Arrays& out) {
  const auto& window = std::get<WindowAttrs>(attrs);
  std::ranges::fill(out[0].elements, window.fill);
  for_each_index(in[0].shape, [&](const Dims& index) {
    Dims place = window.start;
    for (size_t axis = 0; axis < place.size(); ++axis)
      place[axis] += index[axis] * window.step[axis];
    out[0][place] = in[0][index];
  });
}

void concat(const Arrays& in, const Attrs& attrs, Arrays& out) {
  const int axis = std::get<AxisAttrs>(attrs).axis;
  int64_t start = 0;
  for (const Array& part : in) {
    for_each_index(part.shape, [&](const Dims& index) {
      out[0][moved(index, axis, start + index[axis])] = part[index];
    });
    start += part.shape[axis];
  }
}

void gather(const Arrays& in, const Attrs& attrs, Arrays& out) {
  for_each_index(in[1].shape,
                 [&](const Dims& index) { out[0][index] = in[0][indexed(index, in[1], attrs)]; });
}

void scatter_add(const Arrays& in, const Attrs& attrs, Arrays& out) {
  for_each_index(in[1].shape, [&](const Dims& index) {
    Number& total = out[0][indexed(index, in[1], attrs)];
    total = combine(Fn::Add, total, in[0][index], in[0].dtype);
  });
}

void matmul(const Arrays& in, const Attrs& /*attrs*/, Arrays& out) {
  const int64_t m = in[0].shape[-2];
  const int64_t k = in[0].shape[-1];
  const int64_t n = in[1].shape[-1];
  for (int64_t i = 0; i < out[0].shape.elements(); ++i) {
    const int64_t row = i / n;
    const int64_t batch = row / m;
    double total = 0;
    for (int64_t j = 0; j < k; ++j) {
      total +=
          in[0].elements[row * k + j].real() * in[1].elements[(batch * k + j) * n + i % n].real();
    }
    out[0].elements[i] = Number::from_real(total);
  }
}

void host(const Arrays& in, const Attrs& attrs, Arrays& out) {
  std::vector<std::vector<std::byte>> memory;
  const auto store = [&](const Array& array) {
    auto& bytes = memory.emplace_back(array.shape.elements() * size_of(array.dtype));
    for (int64_t i = 0; i < array.shape.elements(); ++i) {
      write_element(array.dtype, bytes.data(), i, array.elements[i]);
    }
    return std::span(bytes);
  };
  std::vector<std::span<const std::byte>> inputs;
  std::vector<std::span<std::byte>> outputs;
  for (const Array& array : in) inputs.emplace_back(store(array));
  for (const Array& array : out) outputs.push_back(store(array));
  std::get<std::shared_ptr<const HostCall>>(attrs)->kernel(inputs, outputs);
  for (size_t k = 0; k < out.size(); ++k) {
    for (int64_t i = 0; i < out[k].shape.elements(); ++i) {
      out[k].elements[i] = read_element(out[k].dtype, outputs[k].data(), i);
    }
  }
}

}  // namespace impel::reference
