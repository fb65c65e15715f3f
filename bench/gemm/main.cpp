// gemm_bench [--threads N] [--rounds N] [--group bert-base|mlp|cnn]
//
// Times the matrix products of training steps in Impel, oneDNN and OpenBLAS, packing included, and
// prints one JSON object. Progress goes to standard error. Exits with 1 if the results disagree.
// A SPREAD is {"median", "min", "max"} over the rounds, in each of which all are timed in turn.
//
//   threads, rounds, simd_target
//   peak_gflops        measured multiply-add peak of those threads
//   versions           {"onednn", "openblas"}
//   groups             a list of:
//     name             the model
//     speedup          SPREAD of the geometric mean of its shapes' speed-ups
//     shapes           a list of:
//       m, n, k        [m, k] x [k, n]
//       pass           "forward", "input_grad" or "weight_grad"
//       transposes     "NT", "NN" or "TN"
//       gflops         a SPREAD for each of "impel", "onednn_matmul", "onednn_sgemm", "openblas"
//       best_peer      the one of the last three with the highest median
//       speedup        SPREAD of its time over Impel's; above 1, Impel is faster
//       share_of_peak  Impel's median over peak_gflops
#include <omp.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "backends/cpu/simd/dispatch.h"
#include "contenders.h"
#include "peak.h"

namespace impel::bench {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Json = nlohmann::ordered_json;
using Samples = std::vector<double>;

struct Options {
  int threads = static_cast<int>(std::thread::hardware_concurrency());
  int rounds = 7;
  std::string group;
};

/// y [rows, out] = x [rows, in] times the transpose of w [out, in].
struct LinearLayer {
  int64_t rows, in, out;
  bool needs_input_grad = true;
};

struct Group {
  std::string name;
  std::vector<LinearLayer> layers;
};

const Group kGroups[] = {
    {"bert-base", {{512, 768, 768}, {512, 768, 3072}, {512, 3072, 768}}},
    {"mlp", {{64, 784, 256, false}, {64, 256, 128}, {64, 128, 10}}},
    {"cnn", {{64, 3136, 128}}},
};

std::vector<std::pair<std::string, Product>> products_of(const Group& group) {
  std::vector<std::pair<std::string, Product>> products;
  for (const auto& [rows, in, out, needs_input_grad] : group.layers) {
    products.push_back({"forward", {rows, out, in, false, true}});
    if (needs_input_grad) products.push_back({"input_grad", {rows, in, out, false, false}});
    products.push_back({"weight_grad", {out, in, rows, true, false}});
  }
  return products;
}

double median(Samples samples) {
  std::ranges::sort(samples);
  return (samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2;
}

Json spread(const Samples& samples) {
  const auto [min, max] = std::ranges::minmax(samples);
  return {{"median", median(samples)}, {"min", min}, {"max", max}};
}

std::shared_ptr<float[]> random_floats(int64_t count, unsigned seed) {
  std::mt19937 bits(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  const auto values = allocate_floats(count);
  std::generate_n(values.get(), count, [&] { return uniform(bits); });
  return values;
}

/// Thread pools spin for a while after their last job, which would slow the next library down.
void wait_until_idle() {
  omp_pause_resource_all(omp_pause_soft);
  for (const auto deadline = Clock::now() + 2s; Clock::now() < deadline;) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(12ms);  // Other threads' time is booked at ticks, 10 ms at most.
    if (std::clock() - before < CLOCKS_PER_SEC / 1000) return;
  }
  throw std::runtime_error("some threads never stop spinning; unset OMP_WAIT_POLICY");
}

/// The median time of the calls that fit into `duration`, of which there are at least three.
double median_nanoseconds(const Contender& contender, Clock::duration duration) {
  Samples times;
  for (const auto end = Clock::now() + duration; times.size() < 3 || Clock::now() < end;) {
    const auto start = Clock::now();
    contender.run();
    times.push_back(std::chrono::duration<double, std::nano>(Clock::now() - start).count());
  }
  return median(times);
}

double time_once_warm(const Contender& contender) {
  wait_until_idle();
  // After a pause, two threads may share one physical core for some tens of milliseconds.
  median_nanoseconds(contender, 120ms);
  return median_nanoseconds(contender, 60ms);
}

void check_agreement(const std::vector<Contender>& contenders, const Product& product, float* c) {
  const int64_t count = product.m * product.n;
  contenders.front().run();
  const std::vector<float> ours(c, c + count);
  for (const Contender& contender : contenders) {
    std::fill_n(c, count, NAN);
    contender.run();
    const auto close = [&](float x, float y) { return std::abs(x - y) <= 1e-6 * product.k; };
    if (!std::equal(ours.begin(), ours.end(), c, close)) {
      throw std::runtime_error(contender.name + " disagrees with Impel");
    }
  }
}

struct Race {
  Json report;
  Samples speedups;  ///< One for each round.
};

Race race(const std::string& pass, const Product& p, const Options& options, double peak) {
  const auto a = random_floats(p.m * p.k, 1);
  const auto b = random_floats(p.k * p.n, 2);
  const auto c = allocate_floats(p.m * p.n);
  const auto contenders = make_contenders(p, a.get(), b.get(), c.get(), options.threads);
  check_agreement(contenders, p, c.get());

  std::vector<Samples> gflops(contenders.size());
  for (int round = 0; round < options.rounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      gflops[i].push_back(2.0 * p.m * p.n * p.k / time_once_warm(contenders[i]));
    }
  }

  const auto best = std::ranges::max_element(gflops.begin() + 1, gflops.end(), {}, median);
  Race result;
  std::ranges::transform(gflops[0], *best, std::back_inserter(result.speedups), std::divides());
  const std::string transposes{p.transpose_a ? 'T' : 'N', p.transpose_b ? 'T' : 'N'};
  result.report = {{"m", p.m}, {"n", p.n}, {"k", p.k}, {"pass", pass}, {"transposes", transposes}};
  std::cerr << p.m << " x " << p.n << " x " << p.k << " " << transposes << ", GFLOP/s:";
  for (size_t i = 0; i < contenders.size(); ++i) {
    result.report["gflops"][contenders[i].name] = spread(gflops[i]);
    std::cerr << "  " << contenders[i].name << " " << std::lround(median(gflops[i]));
  }
  std::cerr << "\n";
  result.report["best_peer"] = contenders[best - gflops.begin()].name;
  result.report["speedup"] = spread(result.speedups);
  result.report["share_of_peak"] = median(gflops[0]) / peak;
  return result;
}

Json race_group(const Group& group, const Options& options, double peak) {
  const auto products = products_of(group);
  Json shapes = Json::array();
  Samples means(options.rounds, 1);
  for (const auto& [pass, product] : products) {
    const Race result = race(pass, product, options, peak);
    shapes.push_back(result.report);
    for (int round = 0; round < options.rounds; ++round) {
      means[round] *= std::pow(result.speedups[round], 1.0 / products.size());
    }
  }
  return {{"name", group.name}, {"speedup", spread(means)}, {"shapes", shapes}};
}

Json race_all(const Options& options) {
  for (const std::string name : {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}) {
    if (std::getenv(name.c_str())) throw std::runtime_error(name + " may slow OpenBLAS; unset it");
  }
  wait_until_idle();
  double peak = 0;
  for (int i = 0; i < 50; ++i) peak = std::max(peak, measure_peak_gflops(options.threads));
  Json groups = Json::array();
  for (const Group& group : kGroups) {
    if (options.group.empty() || options.group == group.name) {
      groups.push_back(race_group(group, options, peak));
    }
  }
  if (groups.empty()) throw std::invalid_argument("there is no group " + options.group);
  return {{"threads", options.threads},
          {"rounds", options.rounds},
          {"simd_target", cpu::simd_target()},
          {"peak_gflops", peak},
          {"versions", {{"onednn", onednn_version()}, {"openblas", openblas_version()}}},
          {"groups", groups}};
}

Options parse_options(const std::vector<std::string>& words) {
  const std::invalid_argument usage("usage: [--threads N] [--rounds N] [--group NAME]");
  if (words.size() % 2 != 0) throw usage;
  Options options;
  for (size_t i = 0; i < words.size(); i += 2) {
    if (words[i] == "--threads") {
      options.threads = std::atoi(words[i + 1].c_str());
    } else if (words[i] == "--rounds") {
      options.rounds = std::atoi(words[i + 1].c_str());
    } else if (words[i] == "--group") {
      options.group = words[i + 1];
    } else {
      throw usage;
    }
  }
  if (options.threads < 1 || options.rounds < 1) throw usage;
  return options;
}

}  // namespace
}  // namespace impel::bench

int main(int argc, char** argv) try {
  using namespace impel::bench;
  std::cout << race_all(parse_options({argv + 1, argv + argc})).dump(2) << "\n";
} catch (const std::exception& error) {
  std::cerr << "gemm_bench: " << error.what() << "\n";
  return 1;
}
