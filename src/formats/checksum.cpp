#include "formats/checksum.h"

#include <array>
#include <cstring>

#include "base/random_bits.h"

namespace impel {

// `random_bits` is one-to-one in each argument, so a changed word can never be mixed away.
uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed) {
  // Independent lanes hide the latency of the multiplications.
  using Block = std::array<uint64_t, 4>;
  Block lanes{};
  const auto absorb = [&](size_t offset, size_t count) {
    Block words{};
    std::memcpy(words.data(), bytes.data() + offset, count);
    lanes = {random_bits(lanes[0], words[0]), random_bits(lanes[1], words[1]),
             random_bits(lanes[2], words[2]), random_bits(lanes[3], words[3])};
  };
  const size_t tail = bytes.size() % sizeof(Block);
  const size_t body = bytes.size() - tail;
  for (size_t offset = 0; offset < body; offset += sizeof(Block)) absorb(offset, sizeof(Block));
  if (tail != 0) absorb(body, tail);

  uint64_t result = random_bits(seed, bytes.size());
  for (const uint64_t lane : lanes) result = random_bits(result, lane);
  return result;
}

}  // namespace impel
