#pragma once
#include "backends/gpu/device.h"

namespace impel::gpu {

/// A program's collectives, numbered in their order. All of it is for use within `Device::work`.
///
/// With a link they run on a queue of their own, beside the work. A module that has no links sends
/// them through the host, and waits. A rank that is alone and has no link only copies.
class Collectives {
 public:
  explicit Collectives(Device& device) : device_(device) {}

  /// `in_block` says where in the blocks a place in the buffers is. Returns its number.
  size_t add(const compiler::Launch& launch, FunctionRef<Place(Place)> in_block);
  /// Finds their links, for which it may wait for the other ranks. Returns the fallback, or null.
  [[nodiscard]] Fallback* connect();

  /// It follows all the work so far.
  void start(size_t number, std::span<void* const> blocks, bool timed);
  /// Makes the work that comes next follow it.
  void wait(size_t number);
  /// Likewise, for all that are under way.
  void wait_for_all();
  /// For a run that throws: leaves none of them using its memory.
  void abandon() noexcept;

  /// How long each took, in a timed run that is over.
  void read_times(std::span<double> seconds) const;

 private:
  struct Piece {
    Place from;
    Place to;
    int64_t from_bytes;
    int64_t to_bytes;
    DType dtype;
  };

  struct Item {
    const ir::Attrs* attrs;
    std::vector<Piece> pieces;
    Link* link = nullptr;
    bool is_under_way = false;
    // Of the latest run: its events if it has a link, and otherwise its time on the host.
    Event ready = {};
    Event over = {};
    double seconds = 0;
  };

  void copy(const Item& item) const;
  void pass_through_host(const Item& item);

  Device& device_;
  std::vector<Item> items_;
  std::vector<runtime::Part> parts_;  // Of the one that is starting.
};

}  // namespace impel::gpu
