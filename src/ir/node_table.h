#pragma once
#include <bit>
#include <utility>

#include "ir/node.h"

namespace impel::ir {

/// A map from nodes, in one array and mostly in the order that they were made. A pass over a large
/// graph so goes through memory in order, and leaves no crumbs in the heap between its nodes.
template <class T>
class NodeTable {
 public:
  explicit NodeTable(size_t expected = 32) : slots_(std::bit_ceil(2 * expected + 2)) {}

  /// Null if it is absent. Valid until the next `insert`.
  [[nodiscard]] const T* find(const Node& node) const {
    const Slot& slot = slots_[place_of(node.serial + 1)];
    return slot.key == 0 ? nullptr : &slot.value;
  }

  /// False, and no change, if it is there already.
  bool insert(const Node& node, T value = {}) {
    Slot& slot = slots_[place_of(node.serial + 1)];
    if (slot.key != 0) return false;
    slot = {node.serial + 1, std::move(value)};
    if (2 * ++size_ > slots_.size()) grow();
    return true;
  }

 private:
  struct Slot {
    uint64_t key = 0;
    T value{};
  };

  // Serials come in long runs, which a collision has to leap out of.
  [[nodiscard]] size_t place_of(uint64_t key) const {
    const uint64_t leap = (key * 0x9e3779b97f4a7c15 >> 32) | 1;
    for (uint64_t at = key;; at += leap) {
      const size_t place = at & (slots_.size() - 1);
      if (slots_[place].key == key || slots_[place].key == 0) return place;
    }
  }

  void grow() {
    for (Slot& slot : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
      if (slot.key != 0) slots_[place_of(slot.key)] = std::move(slot);
    }
  }

  std::vector<Slot> slots_;
  size_t size_ = 0;
};

}  // namespace impel::ir
