#include "backends/cuda/nccl.h"

#include <nccl.h>

#include <cstring>

#include "backends/cuda/loader.h"
#include "base/fail.h"
#include "impel/dtype.h"

namespace impel::cuda {
namespace {

// A communicator that does not block says "in progress" for a call that it has accepted.
void check(ncclResult_t status, const char* function) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  const std::string_view detail = IMPEL_IMPORT(ncclGetLastError)(nullptr);
  fail<RunError>("{} failed: {} (NCCL error {}){}{}", function,
                 IMPEL_IMPORT(ncclGetErrorString)(status), static_cast<int>(status),
                 detail.empty() ? "" : ": ", detail);
}

ncclComm_t as_communicator(void* link) { return static_cast<ncclComm_t>(link); }

ncclDataType_t nccl_type_of(DType dtype) {
  switch (dtype) {
    case DType::Bool:
    case DType::U8: return ncclUint8;
    case DType::I8: return ncclInt8;
    case DType::I32: return ncclInt32;
    case DType::I64: return ncclInt64;
    case DType::F16: return ncclFloat16;
    case DType::BF16: return ncclBfloat16;
    case DType::F32: return ncclFloat32;
  }
  fail<InternalError>("NCCL has no type for number {}", static_cast<int>(dtype));
}

void add_to_group(ncclComm_t communicator, runtime::Collective kind, const runtime::Part& part,
                  cudaStream_t stream) {
  const void* from = static_cast<char*>(part.from.block) + part.from.offset;
  void* to = static_cast<char*>(part.to.block) + part.to.offset;
  const auto count = static_cast<size_t>(part.count);
  const ncclDataType_t type = nccl_type_of(part.dtype);
  switch (kind) {
    case runtime::Collective::AllReduce:
      return IMPEL_CALL(ncclAllReduce, from, to, count, type, ncclSum, communicator, stream);
    case runtime::Collective::ReduceScatter:
      return IMPEL_CALL(ncclReduceScatter, from, to, count, type, ncclSum, communicator, stream);
    case runtime::Collective::AllGather:
      return IMPEL_CALL(ncclAllGather, from, to, count, type, communicator, stream);
    case runtime::Collective::Broadcast:
      return IMPEL_CALL(ncclBroadcast, from, to, count, type, 0, communicator, stream);
  }
}

}  // namespace

std::string new_link_id() {
  ncclUniqueId id{};
  IMPEL_CALL(ncclGetUniqueId, &id);
  return {id.internal, sizeof id.internal};
}

void* open_link(runtime::Bytes id, int rank, int size) {
  ncclUniqueId unique{};
  if (id.size != sizeof unique) fail<InternalError>("an NCCL id of {} bytes", id.size);
  std::memcpy(&unique, id.data, sizeof unique);
  // One that blocks could wait for ever inside a call, where it cannot safely be aborted.
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t communicator = nullptr;
  IMPEL_CALL(ncclCommInitRankConfig, &communicator, size, unique, rank, &config);
  return communicator;
}

bool is_link_ready(void* link) {
  ncclResult_t state = ncclSuccess;
  IMPEL_CALL(ncclCommGetAsyncError, as_communicator(link), &state);
  check(state, "an exchange with the other ranks");
  return state == ncclSuccess;
}

void queue_collective(void* link, runtime::Collective kind, std::span<const runtime::Part> parts,
                      CUstream_st* stream) {
  const auto end_group = IMPEL_IMPORT(ncclGroupEnd);
  check(IMPEL_IMPORT(ncclGroupStart)(), "ncclGroupStart");
  try {
    for (const runtime::Part& part : parts) add_to_group(as_communicator(link), kind, part, stream);
  } catch (const Error&) {
    end_group();  // Or else the thread's later calls would join this group.
    throw;
  }
  check(end_group(), "ncclGroupEnd");
}

void flush_link(void* link) { IMPEL_CALL(ncclCommFinalize, as_communicator(link)); }

void release_link(void* link, bool abort) {
  if (abort) return IMPEL_CALL(ncclCommAbort, as_communicator(link));
  IMPEL_CALL(ncclCommDestroy, as_communicator(link));
}

}  // namespace impel::cuda
