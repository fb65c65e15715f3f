#include "formats/events.h"

#include <array>
#include <bit>

namespace impel::events {
namespace {

template <class T>
std::string raw(T value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  return {bytes.begin(), bytes.end()};
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

// Fields of a message, by their numbers in event.proto and summary.proto.
std::string whole_field(int number, int64_t value) { return varint(number << 3) + varint(value); }
std::string double_field(int number, double value) { return varint(number << 3 | 1) + raw(value); }
std::string float_field(int number, float value) { return varint(number << 3 | 5) + raw(value); }
std::string bytes_field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string masked_crc32c(const std::string& bytes) {
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78;
  }
  return raw<uint32_t>(std::rotr(~crc, 15) + 0xa282ead8);
}

std::string framed(const std::string& event) {
  const std::string length = raw<uint64_t>(event.size());
  return length + masked_crc32c(length) + event + masked_crc32c(event);
}

}  // namespace

std::string opening(double time) {
  return framed(double_field(1, time) + bytes_field(3, "brain.Event:2"));
}

std::string scalars(double time, int64_t step, const std::map<std::string, double>& by_tag) {
  std::string summary;
  for (const auto& [tag, value] : by_tag) {
    summary += bytes_field(1, bytes_field(1, tag) + float_field(2, static_cast<float>(value)));
  }
  return framed(double_field(1, time) + whole_field(2, step) + bytes_field(5, summary));
}

}  // namespace impel::events
