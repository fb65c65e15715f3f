#include "data/idx/array.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/fail.h"
#include "base/format.h"
#include "base/machine.h"
#include "data/deflate.h"
#include "data/idx/gzip.h"

namespace impel {
namespace {

using Bytes = std::span<const std::byte>;

constexpr size_t kWord = 4;  // The magic number and each size take one.
constexpr int kMaxRank = 4;
constexpr int64_t kMaxSamples = (int64_t{1} << 31) - 1;
constexpr int64_t kMaxSampleValues = int64_t{1} << 28;
constexpr int64_t kMaxValues = int64_t{1} << 44;

template <class T>
double big_endian(const std::byte* element) {
  std::array<std::byte, sizeof(T)> reversed;
  std::reverse_copy(element, element + sizeof(T), reversed.begin());
  return std::bit_cast<T>(reversed);
}

struct ElementType {
  uint8_t code;
  int64_t width;
  double (*decode)(const std::byte*);
};

constexpr uint8_t kU8Code = 0x08;
constexpr auto kElementTypes = std::to_array<ElementType>({
    {kU8Code, 1, big_endian<uint8_t>},
    {0x09, 1, big_endian<int8_t>},
    {0x0B, 2, big_endian<int16_t>},
    {0x0C, 4, big_endian<int32_t>},
    {0x0D, 4, big_endian<float>},
    {0x0E, 8, big_endian<double>},
});

// Names what users most often have in place of an IDX file.
std::string what_it_is(Bytes magic) {
  const std::string_view text(reinterpret_cast<const char*>(magic.data()), magic.size());
  if (is_gzip(magic)) return "it is gzipped twice; unpack it once";
  if (text.starts_with("PK\3\4")) return "it is a zip archive; unpack it";
  if (text.starts_with('<')) return "it is a web page, as a failed download leaves";
  if (text == "vers") return "it is a Git LFS pointer; run git lfs pull";
  if (text[1] == kU8Code && text[2] == 0 && text[3] == 0) {
    return "its header is little-endian, and IDX is big-endian";
  }
  return fmt::format("it starts with {:#010x}, where MNIST's images have 0x00000803",
                     static_cast<uint32_t>(big_endian<uint32_t>(magic.data())));
}

// Sets the element type and returns the rank.
int parse_magic(Bytes magic, IdxArray& array) {
  if (magic.empty()) fail("{}: is empty", array.source);
  if (magic.size() < kWord) fail("{}: is truncated: only {} bytes", array.source, magic.size());
  const auto code = std::to_integer<uint8_t>(magic[2]);
  const auto* type = std::ranges::find(kElementTypes, code, &ElementType::code);
  if (big_endian<uint16_t>(magic.data()) != 0 || type == kElementTypes.end()) {
    fail("{}: is not an IDX file: {}", array.source, what_it_is(magic));
  }
  array.width = type->width;
  array.is_u8 = code == kU8Code;
  array.decode = type->decode;
  const int rank = std::to_integer<int>(magic[3]);
  if (rank < 1 || rank > kMaxRank) {
    fail("{}: byte 3 claims {} axes, but 1 to {} are supported", array.source, rank, kMaxRank);
  }
  return rank;
}

Shape parse_shape(Bytes sizes, int rank, const std::string& source) {
  if (sizes.size() < rank * kWord) {
    fail("{}: is truncated: it ends at byte {}, within its header", source, kWord + sizes.size());
  }
  Dims dims;
  double values = 1;  // Four sizes can overflow any integer.
  for (int axis = 0; axis < rank; ++axis) {
    const double size = big_endian<uint32_t>(&sizes[axis * kWord]);
    dims.push_back(static_cast<int64_t>(size));
    values *= size;
  }
  if (values == 0) fail("{}: holds no data: its shape is {}", source, format_list(dims));
  if (dims[0] > kMaxSamples || values / static_cast<double>(dims[0]) > kMaxSampleValues ||
      values > kMaxValues) {
    fail(
        "{}: the header claims the shape {}, over the limit of 2^31 - 1 samples, 2^28 values "
        "in each or 2^44 in all",
        source, format_list(dims));
  }
  return dims;
}

int64_t data_bytes(const IdxArray& array) { return array.shape.elements() * array.width; }

void check_not_truncated(const IdxArray& array, int64_t present) {
  if (present >= data_bytes(array)) return;
  fail("{}: is truncated: the header promises {} samples, {}, but the data ends after {}",
       array.source, array.shape[0], array.shape, present / (data_bytes(array) / array.shape[0]));
}

IdxArray read_plain(const std::shared_ptr<const MappedFile>& file) {
  IdxArray array{.source = file->path().string(), .owner = file};
  const Bytes bytes = file->bytes();
  const int rank = parse_magic(bytes.first(std::min(bytes.size(), kWord)), array);
  array.shape = parse_shape(bytes.subspan(kWord), rank, array.source);
  array.data = bytes.subspan((1 + rank) * kWord);
  check_not_truncated(array, std::ssize(array.data));
  if (const int64_t extra = std::ssize(array.data) - data_bytes(array); extra > 0) {
    fail("{}: has {} stray bytes after the {} samples that its header promises", array.source,
         extra, array.shape[0]);
  }
  return array;
}

void check_can_unpack(const IdxArray& array, int64_t packed_bytes) {
  const int64_t bytes = data_bytes(array);
  if (bytes > packed_bytes * kMaxDeflateRatio) {
    fail("{}: is truncated: the header promises {}, which {} bytes of gzip data cannot hold",
         array.source, array.shape, packed_bytes);
  }
  if (bytes > usable_memory() / 2) {
    fail(
        "{}: unpacks to {}, over half of the memory. Unpack it with gunzip, and it will be "
        "streamed from disk.",
        array.source, format_bytes(bytes));
  }
}

IdxArray read_gzipped(const MappedFile& file) {
  IdxArray array{.source = file.path().string()};
  GzipReader reader(file.bytes(), array.source);
  std::array<std::byte, kMaxRank * kWord> scratch{};
  const auto next = [&](size_t count) {
    return Bytes(scratch).first(reader.read(std::span(scratch).first(count)));
  };
  const int rank = parse_magic(next(kWord), array);
  array.shape = parse_shape(next(rank * kWord), rank, array.source);
  check_can_unpack(array, std::ssize(file.bytes()));

  // Left uninitialised, so that a false header costs no memory.
  const std::shared_ptr<std::byte[]> memory(new std::byte[data_bytes(array)]);
  const std::span<std::byte> data(memory.get(), data_bytes(array));
  check_not_truncated(array, static_cast<int64_t>(reader.read(data)));
  if (!next(1).empty()) {
    fail("{}: has stray bytes after the {} samples that its header promises", array.source,
         array.shape[0]);
  }
  array.data = data;
  array.owner = memory;
  return array;
}

}  // namespace

IdxArray read_idx_array(const Path& path) {
  const auto file = std::make_shared<MappedFile>(path);
  return is_gzip(file->bytes()) ? read_gzipped(*file) : read_plain(file);
}

}  // namespace impel
