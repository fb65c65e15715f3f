// Tells from their names which arrays are inputs and which targets, and of which set.
#pragma once
#include <optional>

#include "data/arrays/npy.h"
#include "impel/arrays.h"

namespace impel {

enum class ArraySet : uint8_t { Unnamed, Train, Validation, Test };
enum class ArrayRole : uint8_t { None, Input, Target };

/// An array that has not been read yet.
struct FoundArray {
  Path file;
  std::optional<std::string> entry;  ///< Its name, if it is in an .npz file.
  Tensor tensor;                     ///< If it is in memory, and so in no file.
  ArraySet set = ArraySet::Unnamed;
  ArrayRole role = ArrayRole::None;

  [[nodiscard]] NpyArray read() const;
};

/// The arrays of an .npz file or a folder. An .npy file is an input, with the targets beside it.
class ArrayCatalogue {
 public:
  explicit ArrayCatalogue(const Path& path);
  explicit ArrayCatalogue(const NamedArrays& arrays);

  /// Null if there is none. Throws `Error` if there are two.
  [[nodiscard]] const FoundArray* find(ArraySet set, ArrayRole role) const;

  /// Throws an `Error` that says what is `missing`, and lists the arrays.
  [[noreturn]] void fail_for(std::string_view missing) const;

 private:
  ArrayCatalogue(Path path, std::vector<FoundArray> arrays);

  [[nodiscard]] std::string label_of(const FoundArray& array) const;

  Path path_;
  std::vector<FoundArray> arrays_;
};

}  // namespace impel
