// Finding pictures in folders.
#pragma once

#include <set>

#include "base/files.h"

namespace impel::pictures {

[[nodiscard]] bool is_named_as_picture(const Path& path);

/// Whether some folder within `folder` has a picture.
[[nodiscard]] bool has_pictures_below(const Path& folder);

/// Lists folders, and counts what it passes over.
class Walker {
 public:
  struct Listing {
    std::vector<Path> folders;
    std::vector<Path> files;
  };

  /// What is directly in `folder` and not hidden, in order.
  [[nodiscard]] Listing list(const Path& folder);

  /// The pictures in `folder` and below it, in order.
  [[nodiscard]] std::vector<std::string> pictures_in(const Path& folder);

  void pass_over(const Path& file);

  /// Such as "skipped 1 hidden file and 2 files that are not PNG or JPEG, such as a.txt", or empty.
  [[nodiscard]] std::string summary() const;

 private:
  void walk(const Path& folder, std::vector<Path>& above, std::vector<std::string>& found);

  std::set<Path> listed_;  // So that a folder that is looked at twice is counted once.
  int64_t hidden_ = 0;
  int64_t others_ = 0;
  Path first_other_;
};

}  // namespace impel::pictures
