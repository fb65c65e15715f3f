#pragma once
#include <functional>

#include "backends/gpu/emit/writer.h"
#include "ir/region.h"

namespace impel::gpu {

/// Writes a fused region's instructions as they are asked for. The kernel that owns it says where
/// elements are, and supplies the results of reductions.
class RegionWriter {
 public:
  /// An expression for the distance from a layout's first element to the current one.
  using Offset = std::function<std::string(const ir::Layout& layout, bool per_row)>;

  RegionWriter(Writer& out, const Launch& launch, Offset offset);

  /// The name of an instruction's value, which is computed here unless it already has been.
  std::string value(int position);
  void define(int position, std::string name) { names_[position] = std::move(name); }
  [[nodiscard]] bool is_defined(int position) const { return !names_[position].empty(); }

  /// For the end of a loop over elements, with which their values go out of scope.
  void forget_elements();

  /// Computes the outputs of one level, all before any is stored: one may overwrite an input.
  void store(bool per_row, std::string_view condition = "1");

 private:
  [[nodiscard]] std::string load(int input, bool per_row);

  Writer& out_;
  const Launch& launch_;
  const ir::Region& region_;
  Offset offset_;
  std::vector<std::string> names_;
  std::vector<bool> declared_;  // The inputs' pointers.
};

}  // namespace impel::gpu
