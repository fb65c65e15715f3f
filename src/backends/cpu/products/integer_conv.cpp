// Two input channels as i16, or four as bytes, are as large as one of floats. So this is the direct
// convolution of fewer channels, with other tiles.
#include "backends/cpu/products/integer_conv.h"

#include <cstring>

#include "backends/cpu/products/pack.h"
#include "backends/cpu/products/planning.h"

namespace impel::cpu {
namespace {

ConvProblem in_words(const IntegerConv& conv) {
  ConvProblem problem = conv.problem;
  const bool in_bytes = conv.input_type == DType::U8 && conv.weight_type == DType::I8 &&
                        conv.is_aligned && problem.in_channels % 4 == 0 &&
                        can_multiply(Elements::Bytes);
  problem.elements = in_bytes ? Elements::Bytes : Elements::Shorts;
  problem.in_channels = ceil_div(problem.in_channels, in_bytes ? 4 : 2);
  return problem;
}

int64_t weight_words(const ConvProblem& words) {
  return words.out_channels * words.in_channels * words.product_of(&ConvAxis::kernel);
}

template <class Visit>
void as_type(DType dtype, const void* data, const Visit& visit) {
  if (dtype == DType::I8) return visit(static_cast<const int8_t*>(data));
  if (dtype == DType::U8) return visit(static_cast<const uint8_t*>(data));
  visit(static_cast<const float*>(data));
}

template <class Narrow, class T>
void join_filters(const IntegerConv& conv, const T* weights, Range filters, float* to) {
  constexpr int64_t kJoined = sizeof(float) / sizeof(Narrow);
  const int64_t taps = conv.problem.product_of(&ConvAxis::kernel);
  const int64_t channels = conv.problem.in_channels;
  const auto [filter_step, channel_step] = conv.weight_strides;
  to += filters.begin * ceil_div(channels, kJoined) * taps;
  for (int64_t filter = filters.begin; filter < filters.end; ++filter) {
    for (int64_t channel = 0; channel < channels; channel += kJoined) {
      const T* const first = weights + filter * filter_step + channel * channel_step;
      for (int64_t tap = 0; tap < taps; ++tap) {
        std::array<Narrow, kJoined> word{};
        for (int64_t i = 0; i < kJoined && channel + i < channels; ++i) {
          // NOLINTNEXTLINE(bugprone-signed-char-misuse): they are numbers.
          word[i] = static_cast<Narrow>(first[i * channel_step + tap]);
        }
        std::memcpy(to++, word.data(), sizeof(word));
      }
    }
  }
}

void join_weights(const IntegerConv& conv, const void* weights, Worker worker, float* to) {
  const Range mine = worker.share(conv.problem.out_channels);
  if (in_words(conv).elements == Elements::Bytes) {
    return join_filters<int8_t>(conv, static_cast<const int8_t*>(weights), mine, to);
  }
  as_type(conv.weight_type, weights,
          [&](const auto* typed) { join_filters<int16_t>(conv, typed, mine, to); });
}

struct Plan {
  explicit Plan(const IntegerConv& conv)
      : words(in_words(conv)),
        pixels(words.batch * words.product_of(&ConvAxis::input)),
        x(layout.add<float>(words.elements == Elements::Bytes ? 0 : pixels * words.in_channels)),
        w(layout.add<float>(words.packed ? 0 : weight_words(words))) {}

  ConvProblem words;
  int64_t pixels;
  WorkspaceLayout layout;
  Slot<float> x;
  Slot<float> w;
};

}  // namespace

double integer_conv_share(const IntegerConv& conv) {
  return 1.0 * in_words(conv).in_channels / conv.problem.in_channels;
}

int64_t integer_conv_workspace(const IntegerConv& conv, int threads) {
  const Plan plan(conv);
  return plan.layout.bytes() + conv_workspace(plan.words, Direction::Forward, threads);
}

Packing integer_conv_packing(const IntegerConv& conv) {
  const ConvProblem words = in_words(conv);
  Packing packing = conv_packing(words, Direction::Forward);
  packing.form += words.elements == Elements::Bytes ? " of bytes" : " of shorts";
  packing.pack = [=, pack = packing.pack](const void* weights, float* to, int threads) {
    std::vector<float> joined(weight_words(words));
    parallel(threads, [&](Worker worker) { join_weights(conv, weights, worker, joined.data()); });
    pack(joined.data(), to, threads);
  };
  return packing;
}

void integer_conv(const IntegerConv& conv, const void* x, const void* w, float* y,
                  Epilogue epilogue, Resources resources) {
  const Plan plan(conv);
  const int64_t channels = conv.problem.in_channels;
  const bool in_place = plan.words.elements == Elements::Bytes;
  float* const x_words = plan.x.in(resources.workspace);
  float* const w_words = plan.w.in(resources.workspace);
  const auto prepare = [&](Worker worker) {
    if (!conv.problem.packed) join_weights(conv, w, worker, w_words);
    if (in_place) return;
    const Range pixels = worker.share(plan.pixels);
    as_type(conv.input_type, x, [&](const auto* typed) {
      pair_up(typed + pixels.begin * channels, pixels.size(), channels,
              x_words + pixels.begin * plan.words.in_channels);
    });
  };
  if (!in_place || !conv.problem.packed) parallel(resources.threads, prepare);
  convolve(plan.words, Direction::Forward, in_place ? static_cast<const float*>(x) : x_words,
           conv.problem.packed ? static_cast<const float*>(w) : w_words, y, epilogue,
           resources.past(plan.layout.bytes()));
}

}  // namespace impel::cpu
