#include "data/arrays/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/fail.h"
#include "base/files.h"
#include "base/format.h"
#include "base/half.h"
#include "data/arrays/header.h"
#include "impel/arrays.h"
#include "impel/ops.h"

namespace impel {

// Elements that are evenly spaced in a file.
struct NpyLine {
  const std::byte* first;
  int64_t count;
  int64_t stride;
  bool big_endian;
};

struct NpyType {
  std::string_view code;
  int64_t width;
  DType dtype;
  void (*to_dtype)(const NpyLine&, void* out);
  void (*to_doubles)(const NpyLine&, void* out);
};

namespace {

struct StoredHalf {
  explicit operator double() const { return widen_f16(bits); }
  uint16_t bits;
};

struct StoredBool {
  explicit operator bool() const { return byte != 0; }
  explicit operator double() const { return byte != 0 ? 1 : 0; }
  uint8_t byte;
};

template <class Stored, class To>
void convert_line(const NpyLine& line, void* out) {
  for (int64_t i = 0; i < line.count; ++i) {
    std::array<std::byte, sizeof(Stored)> bytes;
    std::memcpy(bytes.data(), line.first + i * line.stride * sizeof(Stored), sizeof(Stored));
    if (line.big_endian) std::ranges::reverse(bytes);
    static_cast<To*>(out)[i] = static_cast<To>(std::bit_cast<Stored>(bytes));
  }
}

template <class Stored, class To = Stored>
constexpr NpyType npy_type(std::string_view code, DType dtype) {
  return {code, sizeof(Stored), dtype, convert_line<Stored, To>, convert_line<Stored, double>};
}

constexpr std::array kNpyTypes{
    npy_type<StoredBool, bool>("b1", DType::Bool),
    npy_type<uint8_t>("u1", DType::U8),
    npy_type<int8_t>("i1", DType::I8),
    npy_type<uint16_t, int32_t>("u2", DType::I32),
    npy_type<int16_t, int32_t>("i2", DType::I32),
    npy_type<uint32_t, int64_t>("u4", DType::I64),
    npy_type<int32_t>("i4", DType::I32),
    npy_type<uint64_t, int64_t>("u8", DType::I64),
    npy_type<int64_t>("i8", DType::I64),
    npy_type<StoredHalf>("f2", DType::F16),
    npy_type<float>("f4", DType::F32),
    npy_type<double, float>("f8", DType::F32),
};

std::string_view unsupported_kind(std::string_view code) {
  switch (code.empty() ? ' ' : code.front()) {
    case 'O': return "pickled Python objects, as rows of unlike lengths or mixed columns become";
    case 'S':
    case 'U': return "strings";
    case '[':
    case 'V': return "records of a structured type";
    case 'c': return "complex numbers";
    case 'm':
    case 'M': return "dates or durations";
    default: return "elements of an unknown type";
  }
}

const NpyType* find_npy_type(std::string_view descr, const std::string& source) {
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  const auto* type = std::ranges::find(kNpyTypes, code, &NpyType::code);
  if (type != kNpyTypes.end()) return type;
  fail("{}: holds {}{}; save it as booleans, or as integers or floats of up to 64 bits", source,
       unsupported_kind(code), code == "[" ? "" : fmt::format(" ('{:.20}')", descr));
}

}  // namespace

NpyArray::NpyArray(std::string source, std::span<const std::byte> bytes,
                   std::shared_ptr<const void> owner)
    : source_(std::move(source)), owner_(std::move(owner)) {
  const NpyHeader header =
      parse_npy_header({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, source_);
  type_ = find_npy_type(header.descr, source_);
  data_ = bytes.data() + header.bytes;
  shape_ = header.shape;
  big_endian_ = header.descr.starts_with('>');
  fortran_order_ = header.fortran_order;

  const int64_t needed = shape_.elements() * type_->width;
  const int64_t present = std::ssize(bytes.subspan(header.bytes));
  if (present < needed) {
    fail("{}: is truncated: the shape {} takes {} bytes, but {} are there", source_, shape_, needed,
         present);
  }
  if (present > needed) {
    fail("{}: has {} stray bytes after its array of the shape {}", source_, present - needed,
         shape_);
  }
}

NpyArray::NpyArray(std::string source, const Tensor& tensor)
    : source_(std::move(source)),
      shape_(tensor.shape()),
      big_endian_(false),
      fortran_order_(false) {
  const auto kept =
      std::make_shared<Tensor>(tensor.dtype() == DType::BF16 ? cast(tensor, DType::F32) : tensor);
  owner_ = kept;
  data_ = kept->bytes().data();
  type_ = std::ranges::find_if(kNpyTypes, [&](const NpyType& type) {
    return type.dtype == kept->dtype() && type.width == size_of(type.dtype) && type.code != "u8";
  });
}

NpyArray NpyArray::map(const Path& path) {
  const auto file = std::make_shared<MappedFile>(path);
  return {path.string(), file->bytes(), file};
}

DType NpyArray::dtype() const { return type_->dtype; }

bool NpyArray::is_uint16() const { return type_->code == "u2"; }

NpyView NpyArray::whole() const {
  const int rank = shape_.rank();
  NpyView view{.sizes = shape_.dims(), .strides = Dims(rank)};
  int64_t stride = 1;
  for (int i = 0; i < rank; ++i) {
    const int axis = fortran_order_ ? i : rank - 1 - i;
    view.strides[axis] = stride;
    stride *= shape_[axis];
  }
  return view;
}

NpyView NpyArray::row(int64_t index) const {
  NpyView view = whole();
  view.start = index * view.strides.front();
  view.sizes.erase(view.sizes.begin());
  view.strides.erase(view.strides.begin());
  return view;
}

// Calls `visit` with each line along the last axis, and the number of elements before it.
template <class Visit>
void NpyArray::for_each_line(const NpyView& view, const Visit& visit) const {
  const int rank = static_cast<int>(view.sizes.size());
  const int64_t count = rank > 0 ? view.sizes.back() : 1;
  const int64_t stride = rank > 0 ? view.strides.back() : 1;
  const int64_t elements = Shape(view.sizes).elements();
  for (int64_t done = 0; done < elements; done += count) {
    int64_t start = view.start;
    int64_t line = done / count;
    for (int axis = rank - 2; axis >= 0; --axis) {
      start += line % view.sizes[axis] * view.strides[axis];
      line /= view.sizes[axis];
    }
    visit(NpyLine{data_ + start * type_->width, count, stride, big_endian_}, done);
  }
}

void NpyArray::copy(const NpyView& view, std::byte* out) const {
  const int64_t width = size_of(dtype());
  for_each_line(view,
                [&](NpyLine line, int64_t done) { type_->to_dtype(line, out + done * width); });
}

std::vector<double> NpyArray::values(const NpyView& view) const {
  std::vector<double> out(Shape(view.sizes).elements());
  for_each_line(view, [&](NpyLine line, int64_t done) { type_->to_doubles(line, &out[done]); });
  return out;
}

Tensor NpyArray::to_tensor() const {
  const TensorType type{dtype(), shape_};
  const bool as_stored = type_->width == size_of(dtype()) && dtype() != DType::Bool &&
                         !big_endian_ && !fortran_order_ &&
                         reinterpret_cast<uintptr_t>(data_) % type_->width == 0;
  const auto convert = [array = *this](std::span<std::byte> out) {
    array.copy(array.whole(), out.data());
    release_if_mapped(
        {array.data_, static_cast<size_t>(array.shape_.elements() * array.type_->width)});
  };
  const Tensor tensor =
      as_stored ? Tensor::share(type, {owner_, data_}) : Tensor::deferred(type, convert);
  if (type_->code == "u8") {
    const std::span wrapped(reinterpret_cast<const int64_t*>(tensor.bytes().data()),
                            tensor.elements());
    const auto large = std::ranges::find_if(wrapped, [](int64_t value) { return value < 0; });
    if (large != wrapped.end()) {
      fail("{}: element {} is {}, which is too large for i64", source_, large - wrapped.begin(),
           static_cast<uint64_t>(*large));
    }
  }
  return tensor;
}

Tensor load_npy(const Path& path) { return NpyArray::map(path).to_tensor(); }

}  // namespace impel
