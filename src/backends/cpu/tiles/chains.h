// Cheap ops on real lanes, run as chains. A chain takes a few vectors through all its links, each
// of which hands its result to the next in the processor's registers.
#pragma once
#include <array>
#include <span>

#include "backends/cpu/tiles/lanes.h"

namespace impel::cpu {

/// The most lanes that go through a chain at once. A scalar operand must have so many copies.
inline constexpr int64_t kChainBlock = 8 * kLaneBlock;

/// A link's code for a block of vectors, and for one.
using LinkCode = std::array<void (*)(), 2>;
/// By which of its operands are the previous link's result, with a bit for each.
using LinkCodes = std::array<LinkCode, 8>;

struct Link {
  LinkCode code;
  std::array<int, 3> args{};  ///< Positions among the lanes that the chain is given.
  int out = -1;               ///< Likewise, unless only the next link needs the result.
};

/// What links can do besides an `ir::Fn`.
enum class Extra : uint8_t {
  ProductPlus,   ///< a * b + c, rounded once.
  ProductMinus,  ///< a * b - c.
  MinusProduct,  ///< c - a * b.
  ToU8,          ///< A cast, whose result stays a float.
  ToI8,
  End,  ///< The last link of every chain.
};

/// It also fetches `count` floats from each of the places `ahead`.
using ChainLoop = void(const Link* links, const Lanes* lanes, int64_t count,
                       std::span<const float* const> ahead);

// Each of these is for the SIMD target in use.

/// Null for an op that is not cheap.
[[nodiscard]] const LinkCodes* link_codes(ir::Fn fn);
[[nodiscard]] const LinkCodes* link_codes(Extra op);
[[nodiscard]] ChainLoop* chain_loop();

}  // namespace impel::cpu
