#include "impel/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/format.h"
#include "formats/json.h"
#include "formats/safetensors_io.h"

namespace impel {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are mapped as they are stored");

using Bytes = std::span<const std::byte>;

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr size_t kMaxRank = 64;
constexpr std::string_view kMetadataKey = "__metadata__";

template <class From, class To>
void convert(Bytes from, std::span<std::byte> to) {
  for (size_t i = 0; i < from.size() / sizeof(From); ++i) {
    From stored;
    std::memcpy(&stored, &from[i * sizeof(From)], sizeof(From));
    const auto value = static_cast<To>(stored);
    std::memcpy(&to[i * sizeof(To)], &value, sizeof(To));
  }
}

struct StoredType {
  std::string_view name;
  int64_t width;
  DType dtype;
  void (*convert)(Bytes, std::span<std::byte>) = nullptr;  // Null if the bytes serve as they are.
};

// A tensor is saved as the first row with its dtype.
constexpr auto kStoredTypes = std::to_array<StoredType>({
    {"BOOL", 1, DType::Bool, convert<uint8_t, bool>},
    {"U8", 1, DType::U8},
    {"I8", 1, DType::I8},
    {"I32", 4, DType::I32},
    {"I64", 8, DType::I64},
    {"F16", 2, DType::F16},
    {"BF16", 2, DType::BF16},
    {"F32", 4, DType::F32},
    {"F64", 8, DType::F32, convert<double, float>},
    {"I16", 2, DType::I32, convert<int16_t, int32_t>},
    {"U16", 2, DType::I32, convert<uint16_t, int32_t>},
    {"U32", 4, DType::I64, convert<uint32_t, int64_t>},
});

struct Entry {
  std::string name;
  const StoredType* stored = nullptr;
  Shape shape;
  int64_t begin = 0;
  int64_t end = 0;
};

// Names what users most often have in place of a safetensors file.
std::string_view what_it_is(std::string_view text) {
  if (text.starts_with("version https://git-lfs")) return "a Git LFS pointer; run git lfs pull";
  if (text.starts_with("PK\3\4")) return "a zip archive, as torch.save writes; convert it";
  return "damaged, or not a safetensors file";
}

std::string_view header_of(std::string_view text, const std::string& source) {
  if (text.empty()) fail("{}: is empty", source);
  if (text.size() <= kLengthBytes) fail("{}: is truncated: only {} bytes", source, text.size());
  uint64_t length = 0;
  std::memcpy(&length, text.data(), kLengthBytes);
  if (text[kLengthBytes] != '{') {
    fail("{}: has no header at byte {}: it is {}", source, kLengthBytes, what_it_is(text));
  }
  if (length > kMaxHeaderBytes) {
    fail("{}: claims a header of {} bytes, over the limit of {}", source, length, kMaxHeaderBytes);
  }
  if (length > text.size() - kLengthBytes) {
    fail("{}: is truncated: the header takes {} bytes, but {} are there", source, length,
         text.size() - kLengthBytes);
  }
  return text.substr(kLengthBytes, length);
}

Shape parse_shape(const Json& sizes, const std::string& place) {
  if (sizes.size() > kMaxRank) fail("{}: has more than {} axes", place, kMaxRank);
  Dims dims;
  for (const Json& size : sizes) dims.push_back(to_count(size, place + ", shape"));
  try {
    return dims;
  } catch (const Error& error) {
    fail("{}: {}", place, error.what());
  }
}

Entry parse_entry(const std::string& name, const Json& json, const std::string& source) {
  const std::string place = fmt::format("{}: tensor {}", source, excerpt(name));
  const Json& dtype = member(json, "dtype", Json::value_t::string, place);
  const auto* stored = std::ranges::find(kStoredTypes, dtype.get<std::string>(), &StoredType::name);
  if (stored == kStoredTypes.end()) fail("{}: the type {} is not supported", place, excerpt(dtype));

  const Json& offsets = member(json, "data_offsets", Json::value_t::array, place);
  if (offsets.size() != 2) fail("{}: data_offsets {} is not a pair", place, excerpt(offsets));
  Entry entry{.name = name,
              .stored = stored,
              .shape = parse_shape(member(json, "shape", Json::value_t::array, place), place),
              .begin = to_count(offsets[0], place + ", data_offsets"),
              .end = to_count(offsets[1], place + ", data_offsets")};
  if (const int64_t bytes = entry.shape.elements() * stored->width;
      bytes != entry.end - entry.begin) {
    fail("{}: {}{} takes {} bytes, but its data_offsets are {}", place, stored->name, entry.shape,
         bytes, excerpt(offsets));
  }
  return entry;
}

std::map<std::string, std::string> parse_metadata(const Json& json, const std::string& source) {
  if (json.is_null()) return {};
  if (!json.is_object() || !std::ranges::all_of(json, &Json::is_string)) {
    fail("{}: {} must map strings to strings, but is {}", source, kMetadataKey, excerpt(json));
  }
  return json.get<std::map<std::string, std::string>>();
}

void check_coverage(std::vector<Entry>& entries, int64_t data_bytes, const std::string& source) {
  std::ranges::stable_sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      fail("{}: tensor {} starts at byte {} of the data instead of {}, leaving {}", source,
           excerpt(entry.name), entry.begin, covered,
           entry.begin < covered ? "an overlap" : "a gap");
    }
    if (entry.end > data_bytes) {
      fail("{}: is truncated: tensor {} ends at byte {} of the data, but {} are there", source,
           excerpt(entry.name), entry.end, data_bytes);
    }
    covered = entry.end;
  }
  if (covered != data_bytes) {
    fail("{}: has {} stray bytes after the last tensor", source, data_bytes - covered);
  }
}

Tensor map_tensor(const Entry& entry, Bytes data, const std::shared_ptr<const MappedFile>& file) {
  const TensorType type{entry.stored->dtype, entry.shape};
  const Bytes bytes = data.subspan(entry.begin, entry.end - entry.begin);
  const bool aligned = reinterpret_cast<uintptr_t>(bytes.data()) % entry.stored->width == 0;
  if (aligned && entry.stored->convert == nullptr) return Tensor::share(type, {file, bytes.data()});
  return Tensor::deferred(type, [file, bytes, stored = entry.stored](std::span<std::byte> out) {
    if (stored->convert != nullptr) {
      stored->convert(bytes, out);
    } else {
      std::ranges::copy(bytes, out.begin());
    }
    release_if_mapped(bytes);
  });
}

using Named = std::pair<std::string, Tensor>;

// Wide types come first, so that every tensor is aligned when the file is mapped.
std::vector<Named> in_stored_order(const TensorFile& contents, const std::string& source) {
  std::vector<Named> order(contents.tensors.begin(), contents.tensors.end());
  for (const auto& [name, tensor] : order) {
    if (name == kMetadataKey) fail("{}: a tensor cannot be named {}", source, name);
    if (!tensor.defined()) fail("{}: tensor {} is undefined", source, excerpt(name));
  }
  std::ranges::stable_sort(order, {}, [](const Named& n) { return -size_of(n.second.dtype()); });
  return order;
}

}  // namespace

TensorFile read_safetensors(const std::shared_ptr<const MappedFile>& file) {
  const std::string source = file->path().string();
  const std::string_view header = header_of(file->text(), source);
  const Json json = parse_json_object(header, source + ": the header");

  TensorFile contents;
  std::vector<Entry> entries;
  for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
    if (name == kMetadataKey) {
      contents.metadata = parse_metadata(value, source);
    } else {
      entries.push_back(parse_entry(name, value, source));
    }
  }
  const Bytes data = file->bytes().subspan(kLengthBytes + header.size());
  check_coverage(entries, std::ssize(data), source);
  for (const Entry& entry : entries) contents.tensors[entry.name] = map_tensor(entry, data, file);
  return contents;
}

void write_safetensors(AtomicFile& file, const TensorFile& contents, const Fetch& fetch) {
  const std::string source = file.path().string();
  Json json = Json::object();
  if (!contents.metadata.empty()) json[kMetadataKey] = contents.metadata;
  Tensors tensors;
  int64_t offset = 0;
  const std::vector<Named> order = in_stored_order(contents, source);
  for (const auto& [name, tensor] : order) {
    const int64_t begin = std::exchange(offset, offset + tensor.type().bytes());
    const auto* stored = std::ranges::find(kStoredTypes, tensor.dtype(), &StoredType::dtype);
    json[name] = {{"dtype", stored->name},
                  {"shape", tensor.shape().dims()},
                  {"data_offsets", {begin, offset}}};
    tensors.push_back(tensor);
  }
  std::string header = write_json(json, source);
  header.resize(round_up(std::ssize(header), kLengthBytes), ' ');
  const uint64_t length = header.size();
  if (length > kMaxHeaderBytes) {
    fail("{}: the names and metadata take over {} bytes", source, kMaxHeaderBytes);
  }

  if (!fetch) eval(tensors);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(header);
  for (const auto& [name, tensor] : order) file.write((fetch ? fetch(name) : tensor).bytes());
}

TensorFile load_safetensors(const Path& path) {
  return read_safetensors(std::make_shared<MappedFile>(path));
}

void save_safetensors(const Path& path, const TensorFile& contents) {
  AtomicFile file(path);
  write_safetensors(file, contents);
  file.commit();
}

}  // namespace impel
