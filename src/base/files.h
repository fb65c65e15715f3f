// Reading and writing files. Every failure is an `Error` that names the file; those that are not
// the caller's fault, such as a full disk, are a `RunError`.
#pragma once
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace impel {

using Path = std::filesystem::path;

/// A file's bytes, which are read from disk only as they are touched. They outlast the file's
/// removal or replacement, but not its truncation.
class MappedFile {
 public:
  explicit MappedFile(Path path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return {data_, size_}; }
  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(data_), size_};
  }

  /// Whether the path has since come to name another file, or none.
  [[nodiscard]] bool replaced() const;

 private:
  Path path_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
  std::pair<uint64_t, uint64_t> identity_;  // Device and inode.
};

/// If `bytes` are part of a `MappedFile`, lets their pages leave the process's memory until they
/// are touched again. Otherwise a file that has been copied from would count as much as the copy.
void release_if_mapped(std::span<const std::byte> bytes);

/// A file that appears under its name whole or not at all, even across a power cut. Until `commit`
/// it is a hidden file beside that name, which the destructor removes.
class AtomicFile {
 public:
  explicit AtomicFile(Path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] const Path& temporary_path() const { return temporary_; }

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }

  /// Ends the writing and waits for the disk, after which `commit` needs no more space.
  void finish();
  void commit();

 private:
  Path path_;
  Path temporary_;
  int descriptor_ = -1;
};

/// Writes `text` through an `AtomicFile`.
void write_file(const Path& path, std::string_view text);

/// Whether `path` is the hidden name of an `AtomicFile`, such as a killed process leaves.
[[nodiscard]] bool is_unfinished(const Path& path);

/// These three follow links, and are false for what cannot be reached.
[[nodiscard]] bool path_exists(const Path& path);
[[nodiscard]] bool is_folder(const Path& path);
[[nodiscard]] bool is_file(const Path& path);

/// The paths of the entries of `folder`, sorted.
[[nodiscard]] std::vector<Path> list_folder(const Path& folder);

/// Creates `folder` and its parents, durably, unless they exist.
void create_folder(const Path& folder);

/// Removes a file or an empty folder, durably, if it exists.
void remove_file(const Path& path);

/// Sole use of a folder among those who lock it. The lock ends with this object or its process.
class FolderLock {
 public:
  /// Throws `Error` at once if another holds it, or if the folder cannot be written.
  explicit FolderLock(const Path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_ = -1;
};

}  // namespace impel
