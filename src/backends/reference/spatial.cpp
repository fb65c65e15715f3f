#include <cmath>

#include "backends/reference/kernels.h"

namespace impel::reference {
namespace {

using namespace ir;

// Visits each product of a convolution, as flat positions in x, w and y.
template <class Visit>
void for_each_product(const Attrs& attrs, const Visit& visit) {
  const auto& conv = std::get<ConvAttrs>(attrs);
  const Shape kernel = Dims(conv.w.begin() + 2, conv.w.end());
  const int64_t channels = conv.x[-1];
  const int64_t filters = conv.w[0];
  const int64_t depth = conv.w[1];
  int64_t output = 0;
  for_each_index(conv.y.with_dim(-1, 1), [&](const Dims& at) {
    int64_t tap = -1;
    for_each_index(kernel, [&](const Dims& offset) {
      ++tap;
      int64_t pixel = at[0];
      for (int axis = 0; axis < kernel.rank(); ++axis) {
        const int64_t position = at[axis + 1] * conv.stride[axis] +
                                 offset[axis] * conv.dilation[axis] - conv.padding[axis];
        if (position < 0 || position >= conv.x[axis + 1]) return;
        pixel = pixel * conv.x[axis + 1] + position;
      }
      for (int64_t filter = 0; filter < filters; ++filter) {
        const int64_t group = filter / (filters / conv.groups);
        for (int64_t c = 0; c < depth; ++c) {
          visit(pixel * channels + group * depth + c,
                (filter * depth + c) * kernel.elements() + tap, output * filters + filter);
        }
      }
    });
    ++output;
  });
}

void add_product(Number& total, Number a, Number b) {
  total = Number::from_real(total.real() + a.real() * b.real());
}

}  // namespace

void conv(const Arrays& in, const Attrs& attrs, Arrays& out) {
  for_each_product(attrs, [&](int64_t x, int64_t w, int64_t y) {
    add_product(out[0].elements[y], in[0].elements[x], in[1].elements[w]);
  });
}

void conv_input_grad(const Arrays& in, const Attrs& attrs, Arrays& out) {
  for_each_product(attrs, [&](int64_t x, int64_t w, int64_t y) {
    add_product(out[0].elements[x], in[0].elements[y], in[1].elements[w]);
  });
}

void conv_weight_grad(const Arrays& in, const Attrs& attrs, Arrays& out) {
  for_each_product(attrs, [&](int64_t x, int64_t w, int64_t y) {
    add_product(out[0].elements[w], in[0].elements[x], in[1].elements[y]);
  });
}

void max_pool(const Arrays& in, const Attrs& attrs, Arrays& out) {
  const auto& spans = std::get<PoolAttrs>(attrs).spans;
  for_each_index(out[0].shape, [&](const Dims& index) {
    Dims window;
    for (size_t axis = 0; axis < spans.size(); ++axis) {
      window.push_back(spans[axis][index[axis + 1]].count);
    }
    bool first = true;
    Dims place = index;
    for_each_index(window, [&](const Dims& offset) {
      int64_t pixel = 0;
      for (int axis = 0; axis < std::ssize(spans); ++axis) {
        const Span& span = spans[axis][index[axis + 1]];
        place[axis + 1] = span.first + offset[axis] * span.step;
        pixel = pixel * in[0].shape[axis + 1] + place[axis + 1];
      }
      const double value = in[0].real(place);
      if (first || value > out[0].real(index) || std::isnan(value)) {
        out[0].set(index, value);
        out[1][index] = Number::from_whole(pixel);
      }
      first = false;
    });
  });
}

void resample(const Arrays& in, const Attrs& attrs, Arrays& out) {
  const auto& options = std::get<ResampleAttrs>(attrs);
  for_each_index(out[0].shape, [&](const Dims& index) {
    for (const Tap& tap : options.taps[index[options.axis]]) {
      out[0].add(index, tap.weight * in[0].real(moved(index, options.axis, tap.position)));
    }
  });
}

}  // namespace impel::reference
