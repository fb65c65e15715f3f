#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>
#include <system_error>

#include "base/fail.h"
#include "base/file_errors.h"

namespace impel {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinishedPrefix = ".impel-unfinished-";

class Descriptor {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit Descriptor(const Path& path)
      : value_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (value_ < 0) fail_to("open", path);
  }
  ~Descriptor() {
    if (value_ >= 0) ::close(value_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  [[nodiscard]] int get() const { return value_; }
  [[nodiscard]] int release() { return std::exchange(value_, -1); }

 private:
  int value_;
};

Path parent_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// Makes the creation, renaming or removal of `path` durable.
void sync_entry(const Path& path) {
  const Descriptor folder(parent_of(path));
  // Some network file systems cannot sync a folder, and say so with EINVAL.
  if (::fsync(folder.get()) != 0 && errno != EINVAL) fail_to("write", path);
}

fs::file_status status_of(const Path& path) {
  std::error_code ignored;
  return fs::status(path, ignored);
}

struct Mappings {
  std::mutex mutex;
  std::map<std::byte*, size_t, std::less<>> sizes;
};

// It is never destroyed, since a static tensor may hold a file to the very end.
Mappings& mappings() {
  static Mappings& all = *new Mappings;
  return all;
}

}  // namespace

MappedFile::MappedFile(Path path) : path_(std::move(path)) {
  const Descriptor file(path_);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) fail_to("read", path_);
  if (S_ISDIR(status.st_mode)) fail("{}: is a folder, not a file", path_.string());
  if (!S_ISREG(status.st_mode)) fail("{}: is a pipe or a device, not a file", path_.string());
  identity_ = {status.st_dev, status.st_ino};
  size_ = status.st_size;
  if (size_ == 0) return;

  void* address = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) fail_to("read", path_);
  data_ = static_cast<std::byte*>(address);
  const std::lock_guard lock(mappings().mutex);
  mappings().sizes[data_] = size_;
}

MappedFile::~MappedFile() {
  const std::lock_guard lock(mappings().mutex);
  mappings().sizes.erase(data_);
  if (data_ != nullptr) ::munmap(data_, size_);
}

void release_if_mapped(std::span<const std::byte> bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (bytes.size() < page) return;
  Mappings& all = mappings();
  const std::lock_guard lock(all.mutex);
  const auto after = all.sizes.upper_bound(bytes.data());
  if (after == all.sizes.begin()) return;
  const auto& [start, size] = *std::prev(after);
  const size_t offset =
      reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(start);
  if (offset + bytes.size() > size) return;
  ::madvise(start + offset / page * page, offset % page + bytes.size(), MADV_DONTNEED);
}

bool MappedFile::replaced() const {
  struct stat status{};
  if (::stat(path_.c_str(), &status) != 0) return true;
  return status.st_dev != identity_.first || status.st_ino != identity_.second;
}

AtomicFile::AtomicFile(Path path) : path_(std::move(path)) {
  // A rename would replace even a device such as /dev/null.
  if (path_exists(path_) && !is_file(path_)) {
    fail("{}: cannot write: it exists and is not a file", path_.string());
  }
  static std::atomic<uint64_t> count = 0;
  do {
    temporary_ = parent_of(path_) / fmt::format("{}{}-{}", kUnfinishedPrefix, ::getpid(), count++);
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail_to("write", path_);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to("write", path_);
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void AtomicFile::finish() {
  if (descriptor_ < 0) return;
  if (::fsync(descriptor_) != 0) fail_to("write", path_);
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_to("write", path_);
}

void AtomicFile::commit() {
  finish();
  if (::rename(temporary_.c_str(), path_.c_str()) != 0) fail_to("write", path_);
  temporary_.clear();
  sync_entry(path_);
}

void write_file(const Path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

bool is_unfinished(const Path& path) {
  return path.filename().string().starts_with(kUnfinishedPrefix);
}

bool path_exists(const Path& path) { return fs::exists(status_of(path)); }
bool is_folder(const Path& path) { return fs::is_directory(status_of(path)); }
bool is_file(const Path& path) { return fs::is_regular_file(status_of(path)); }

std::vector<Path> list_folder(const Path& folder) {
  std::vector<Path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  if (error) fail_to("list the folder", folder, error.value());
  std::ranges::sort(paths);
  return paths;
}

void create_folder(const Path& folder) {
  if (folder.empty()) fail("the name of the folder is empty");
  Path partial;
  for (const Path& part : folder) {
    partial /= part;
    if (is_folder(partial)) continue;
    if (::mkdir(partial.c_str(), 0777) != 0 && errno != EEXIST) {
      fail_to("create the folder", partial);
    }
    // Only now, since another process may have made it meanwhile.
    if (!is_folder(partial)) fail("{}: is a file, not a folder", partial.string());
    sync_entry(partial);
  }
}

void remove_file(const Path& path) {
  std::error_code error;
  if (fs::remove(path, error)) sync_entry(path);
  if (error) fail_to("remove", path, error.value());
}

FolderLock::FolderLock(const Path& folder) {
  Descriptor opened(folder);
  if (::faccessat(AT_FDCWD, folder.c_str(), W_OK | X_OK, AT_EACCESS) != 0) fail_to("write", folder);
  if (::flock(opened.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) fail("{}: another run is writing to this folder", folder.string());
    fail_to("lock", folder);
  }
  descriptor_ = opened.release();
}

FolderLock::~FolderLock() { ::close(descriptor_); }

}  // namespace impel
