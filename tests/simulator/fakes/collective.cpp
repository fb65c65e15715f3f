#include "simulator/fakes/collective.h"

#include <cstring>

#include "simulator/fakes/card.h"
#include "simulator/fakes/memory.h"
#include "simulator/fakes/numbers.h"

namespace impel::simulator {
namespace {

using AddElements = void(void* to, void* from, size_t count);

template <class T>
void add_integers(void* to, void* from, size_t count) {
  for (size_t i = 0; i < count; ++i) static_cast<T*>(to)[i] += static_cast<T*>(from)[i];
}

// Each partial sum is rounded, as it is on its way round a ring.
template <DType kType>
void add_floats(void* to, void* from, size_t count) {
  const Array sum{to, kType};
  const Array term{from, kType};
  for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) sum.set(i, sum[i] + term[i]);
}

struct NcclType {
  const char* name;
  int64_t width;
  AddElements* add;
};

NcclType facts_of_type(ncclDataType_t type) {
  switch (type) {
    case ncclInt8: return {"i8", 1, add_integers<uint8_t>};
    case ncclUint8: return {"u8", 1, add_integers<uint8_t>};
    case ncclInt32: return {"i32", 4, add_integers<uint32_t>};
    case ncclInt64: return {"i64", 8, add_integers<uint64_t>};
    case ncclFloat16: return {"f16", 2, add_floats<DType::F16>};
    case ncclBfloat16: return {"bf16", 2, add_floats<DType::BF16>};
    case ncclFloat32: return {"f32", 4, add_floats<DType::F32>};
    default: refuse(cudaErrorNotSupported, "type {} is not simulated", static_cast<int>(type));
  }
}

int64_t bytes_in(const Collective& call) {
  return static_cast<int64_t>(call.count) * facts_of_type(call.type).width;
}

}  // namespace

std::string Collective::describe() const {
  constexpr std::array kCalls{"ncclAllReduce", "ncclReduceScatter", "ncclAllGather",
                              "ncclBroadcast"};
  return fmt::format("{} of {} {}{}", kCalls.at(static_cast<size_t>(kind)), count,
                     facts_of_type(type).name,
                     kind == Kind::Broadcast ? fmt::format(" from rank {}", root) : "");
}

Access Collective::input() const {
  return {from, bytes_in(*this) * (kind == Kind::ReduceScatter ? size : 1), false};
}

Access Collective::output() const {
  return {to, bytes_in(*this) * (kind == Kind::AllGather ? size : 1), true};
}

void Collective::check_memory() const {
  require(0 <= root && root < size, "there is no rank {} to be the root", root);
  const Access in = input();
  const Access out = output();
  require_on_device("the input", from, in.end - in.begin, facts_of_type(type).width);
  require_on_device("the output", to, out.end - out.begin, facts_of_type(type).width);
  const int64_t own_part = rank * bytes_in(*this);
  const bool is_in_place = in.begin + (kind == Kind::ReduceScatter ? own_part : 0) ==
                           out.begin + (kind == Kind::AllGather ? own_part : 0);
  require(is_in_place || !in.conflicts_with(out), "the output overlaps the input, out of place");
}

void Collective::interpret(std::span<const char* const> inputs) const {
  const int64_t bytes = bytes_in(*this);
  if (kind == Kind::Broadcast) {
    std::memcpy(to, inputs[root], bytes);
  } else if (kind == Kind::AllGather) {
    for (int i = 0; i < size; ++i)
      std::memcpy(static_cast<char*>(to) + i * bytes, inputs[i], bytes);
  } else {
    const int64_t first = kind == Kind::ReduceScatter ? rank * bytes : 0;
    std::memcpy(to, inputs[0] + first, bytes);
    for (int i = 1; i < size; ++i) {
      std::vector<char> aligned(inputs[i] + first, inputs[i] + first + bytes);
      facts_of_type(type).add(to, aligned.data(), count);
    }
  }
}

}  // namespace impel::simulator
