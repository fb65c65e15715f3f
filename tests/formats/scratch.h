// For tests of readers and writers: a folder to work in, damage to do, and the errors to expect.
#pragma once
#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>
#include <string>

#include "base/files.h"
#include "base/random_bits.h"
#include "impel/tensor.h"

namespace impel::test {

/// A fixture with an empty folder of its own.
class Scratch : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "/impel-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = Path(name).lexically_normal();
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  /// Writes a new file, so that mappings of an old one stay as they were. It does not sync.
  Path put(const Path& name, std::string_view bytes) const {
    Path path = folder / name;
    std::filesystem::create_directories(path.parent_path());
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  Path folder;
};

inline std::string contents_of(const Path& path) { return std::string(MappedFile(path).text()); }

inline std::string bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

/// The message of the `E` that `action` throws, or empty if it throws none.
template <class E = Error>
std::string error_of(const auto& action) {
  try {
    static_cast<void>(action());
  } catch (const E& error) {
    EXPECT_EQ(typeid(error), typeid(E)) << error.what();
    return error.what();
  }
  return "";
}

/// Matches one line that begins with `file` and holds `cause`.
inline testing::Matcher<std::string> names(const Path& file, const std::string& cause = "") {
  return testing::AllOf(testing::StartsWith(file.string()), testing::HasSubstr(cause),
                        testing::Not(testing::HasSubstr("\n")));
}

/// Flips a bit, or changes, drops or inserts a byte, from one to three times.
inline std::string corrupted(std::string bytes, uint64_t seed) {
  for (uint64_t turn = 0; turn <= seed % 3; ++turn) {
    const uint64_t bits = random_bits(seed, turn);
    const size_t at = (bits >> 32) % bytes.size();
    const auto value = static_cast<char>(bits >> 8);
    switch (bits % 6) {
      case 0: bytes.erase(at, 1); break;
      case 1: bytes.insert(at, 1, value); break;
      case 2: bytes[at] = value; break;
      default: bytes[at] = static_cast<char>(bytes[at] ^ (1 << (value & 7)));
    }
  }
  return bytes;
}

}  // namespace impel::test
