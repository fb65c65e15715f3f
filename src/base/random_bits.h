// The counter-based generator behind every random number. Stored runs depend on its exact bits.
#pragma once
#include <cstdint>

namespace impel {

/// Output number `counter` of the SplitMix64 stream that starts at `key`. It also derives keys.
constexpr uint64_t random_bits(uint64_t key, uint64_t counter) {
  uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

/// A multiple of 2^-24 in [0, 1).
constexpr float random_uniform(uint64_t key, uint64_t counter) {
  return static_cast<float>(static_cast<int32_t>(random_bits(key, counter) >> 40)) * 0x1p-24F;
}

}  // namespace impel
