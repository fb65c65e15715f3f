// The only file that sees MPI's header.
#include <mpi.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "base/half.h"
#include "distributed/mpi/table.h"

namespace impel::mpi {
namespace {

MPI_Op bf16_sum;
MPI_Op f16_sum;

// A handle is a pointer in Open MPI, and an int in MPICH.
template <class To, class From>
To convert(From handle) {
  To result{};
  std::memcpy(static_cast<void*>(&result), static_cast<const void*>(&handle),
              sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

Problem problem_of(int code) {
  if (code == MPI_SUCCESS) return nullptr;
  static std::array<char, MPI_MAX_ERROR_STRING> text;
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.data();
}

template <float (*kWiden)(uint16_t), uint16_t (*kNarrow)(float)>
void add_halves(void* terms, void* totals, int* count,  // NOLINT(readability-non-const-parameter)
                MPI_Datatype* /*type*/) {
  const auto* from = static_cast<const uint16_t*>(terms);
  auto* to = static_cast<uint16_t*>(totals);
  const int size = *count;
#pragma omp simd
  for (int i = 0; i < size; ++i) to[i] = kNarrow(kWiden(from[i]) + kWiden(to[i]));
}

MPI_Datatype type_of(DType dtype) {
  switch (dtype) {
    case DType::F32: return MPI_FLOAT;
    case DType::I32: return MPI_INT32_T;
    case DType::I64: return MPI_INT64_T;
    case DType::BF16:
    case DType::F16: return MPI_UINT16_T;
    default: return MPI_UINT8_T;
  }
}

MPI_Op sum_of(DType dtype) {
  if (dtype == DType::BF16) return bf16_sum;
  return dtype == DType::F16 ? f16_sum : MPI_SUM;
}

Member member_of(MPI_Comm communicator) {
  Member member{convert<Communicator>(communicator)};
  MPI_Comm_rank(communicator, &member.rank);
  MPI_Comm_size(communicator, &member.size);
  return member;
}

Problem join(Member* world, Member* machine) {
  int started = 0;
  int threads = 0;
  MPI_Initialized(&started);
  if (started != 0) {
    MPI_Query_thread(&threads);
  } else {
    // A rank that aborts has said why, and Open MPI's banner would bury that.
    setenv("OMPI_MCA_orte_execute_quiet", "1", 0);
    const int code = MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threads);
    if (code != MPI_SUCCESS) return problem_of(code);
  }
  if (threads < MPI_THREAD_SERIALIZED) return "it was started without MPI_THREAD_SERIALIZED";
  // Communicators of our own keep clear of a program that uses MPI itself.
  MPI_Comm all = MPI_COMM_NULL;
  MPI_Comm near = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &all);
  MPI_Comm_set_errhandler(all, MPI_ERRORS_RETURN);
  const int code = MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &near);
  if (code != MPI_SUCCESS) return problem_of(code);
  MPI_Op_create(add_halves<widen_bf16, narrow_bf16>, 1, &bf16_sum);
  MPI_Op_create(add_halves<widen_f16, narrow_f16>, 1, &f16_sum);
  *world = member_of(all);
  *machine = member_of(near);
  return nullptr;
}

Problem split(Communicator whole, int colour, Member* part) {
  MPI_Comm made = MPI_COMM_NULL;
  const int code = MPI_Comm_split(convert<MPI_Comm>(whole), colour, 0, &made);
  if (code == MPI_SUCCESS) *part = member_of(made);
  return problem_of(code);
}

int begin(MPI_Comm among, const Call& call, MPI_Request* request) {
  MPI_Datatype type = type_of(call.dtype);
  const void* from = call.from == call.to ? MPI_IN_PLACE : call.from;
  switch (call.kind) {
    case Call::Kind::AllReduce:
      return MPI_Iallreduce(from, call.to, call.count, type, sum_of(call.dtype), among, request);
    case Call::Kind::Reduce:
      return MPI_Ireduce(from, call.to, call.count, type, sum_of(call.dtype), call.root, among,
                         request);
    case Call::Kind::AllGather:
      return MPI_Iallgather(from, call.count, type, call.to, call.count, type, among, request);
    case Call::Kind::Broadcast: break;
  }
  return MPI_Ibcast(call.to, call.count, type, call.root, among, request);
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): a request outlives the call that starts it.
Problem start(Communicator communicator, const Call* call, Request* request) {
  MPI_Request started = MPI_REQUEST_NULL;
  const int code = begin(convert<MPI_Comm>(communicator), *call, &started);
  *request = convert<Request>(started);
  return problem_of(code);
}

Problem test(Request request, bool* over) {
  auto handle = convert<MPI_Request>(request);
  int flag = 0;
  const int code = MPI_Test(&handle, &flag, MPI_STATUS_IGNORE);
  *over = flag != 0;
  return problem_of(code);
}

Problem signal(Communicator communicator, int rank, int tag) {
  MPI_Request sent = MPI_REQUEST_NULL;
  const int code =
      MPI_Isend(nullptr, 0, MPI_BYTE, rank, tag, convert<MPI_Comm>(communicator), &sent);
  return problem_of(code == MPI_SUCCESS ? MPI_Request_free(&sent) : code);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

Problem receive_signal(Communicator communicator, int tag, int* rank) {
  auto* const among = convert<MPI_Comm>(communicator);
  int come = 0;
  MPI_Status status;
  const int code = MPI_Iprobe(MPI_ANY_SOURCE, tag, among, &come, &status);
  *rank = code == MPI_SUCCESS && come != 0 ? status.MPI_SOURCE : -1;
  if (*rank < 0) return problem_of(code);
  return problem_of(MPI_Recv(nullptr, 0, MPI_BYTE, *rank, tag, among, MPI_STATUS_IGNORE));
}

void leave() {
  int ended = 0;
  MPI_Finalized(&ended);
  if (ended == 0) MPI_Finalize();
}

void abort_all(int status) { MPI_Abort(MPI_COMM_WORLD, status); }

}  // namespace
}  // namespace impel::mpi

extern "C" {
extern const impel::mpi::Table impel_mpi;
const impel::mpi::Table impel_mpi{
    impel::mpi::kTableVersion,  impel::mpi::join,  impel::mpi::split,
    impel::mpi::start,          impel::mpi::test,  impel::mpi::signal,
    impel::mpi::receive_signal, impel::mpi::leave, impel::mpi::abort_all};
}
