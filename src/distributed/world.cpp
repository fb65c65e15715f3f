// Joining the ranks that a launcher started.
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "base/fail.h"
#include "base/machine.h"
#include "base/modules.h"
#include "distributed/courier.h"
#include "distributed/group_state.h"

namespace impel {
namespace {

using distributed::Courier;
using ir::Exchange;
using Kind = mpi::Call::Kind;

// A sum takes MPI scratch memory of its own size, so a long one goes in pieces.
constexpr int64_t kPieceBytes = 2 << 20;

class MpiTeam final : public runtime::Team {
 public:
  MpiTeam(Courier& courier, const mpi::Member& member)
      : courier_(courier), communicator_(member.communicator) {
    rank = member.rank;
    size = member.size;
  }

  int64_t start(std::span<const runtime::Transfer> transfers) override {
    std::vector<mpi::Call> calls;
    for (const runtime::Transfer& transfer : transfers) add_calls(transfer, calls);
    return courier_.start(communicator_, std::move(calls));
  }

  Clock::time_point wait(int64_t ticket) override { return courier_.wait(ticket); }
  void abandon() noexcept override { courier_.abandon(); }

  runtime::TeamPtr split(int stride, int count) override {
    std::ignore = largest(0);  // Splitting has no time-out of its own.
    const int colour = rank / (stride * count) * stride + rank % stride;
    return std::make_shared<MpiTeam>(courier_, courier_.split(communicator_, colour));
  }

  [[nodiscard]] std::chrono::duration<double> timeout() const override {
    return courier_.timeout();
  }

 private:
  void add_calls(const runtime::Transfer& transfer, std::vector<mpi::Call>& calls) const {
    const auto [exchange, dtype, from, to, count] = transfer;
    const int64_t width = size_of(dtype);
    if (exchange == Exchange::AllGather && count <= INT_MAX) {
      calls.push_back({Kind::AllGather, dtype, from, to, static_cast<int>(count)});
      return;
    }
    if (exchange == Exchange::AllGather) fail("MPI cannot gather {} elements a rank", count);
    if (exchange == Exchange::Broadcast && rank == 0 && from != to) {
      std::copy_n(from, count * width, to);
    }
    for (int64_t at = 0; at < count * width; at += kPieceBytes) {
      const auto piece = static_cast<int>(std::min(kPieceBytes, count * width - at) / width);
      if (exchange != Exchange::ReduceScatter) {
        const Kind kind = exchange == Exchange::Broadcast ? Kind::Broadcast : Kind::AllReduce;
        calls.push_back({kind, dtype, from + at, to + at, piece});
        continue;
      }
      for (int root = 0; root < size; ++root) {
        calls.push_back({Kind::Reduce, dtype, from + root * count * width + at,
                         root == rank ? to + at : nullptr, piece, root});
      }
    }
  }

  Courier& courier_;
  mpi::Communicator communicator_;
};

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

// Unasked, mpirun ties each of one or two ranks to a single core, however many there are.
void undo_default_binding() {
  const bool asked = is_set("OMPI_MCA_hwloc_base_binding_policy") ||
                     is_set("OMPI_MCA_rmaps_base_mapping_policy") ||
                     is_set("OMPI_MCA_hwloc_base_cpu_list") || is_set("OMPI_MCA_orte_rankfile");
  cpu_set_t mask;
  if (is_set("OMPI_MCA_orte_bound_at_launch") && !asked &&
      sched_getaffinity(getppid(), sizeof mask, &mask) == 0) {
    sched_setaffinity(0, sizeof mask, &mask);
  }
}

// Ranks that may run on the same cores divide them.
int share_of_cores(runtime::Team& machine) {
  cpu_set_t mask{};
  sched_getaffinity(0, sizeof mask, &mask);
  const std::string own(reinterpret_cast<const char*>(&mask), sizeof mask);
  const auto sharers = static_cast<int>(std::ranges::count(machine.exchange(own), own));
  return std::max(1, usable_cores() / sharers);
}

const mpi::Table& load_table(int launched) {
  try {
    const auto& table = *static_cast<const mpi::Table*>(
        load_module("mpi", mpi::kTableSymbol, {"Open MPI (openmpi-bin)", "libopenmpi-dev"}));
    if (table.version != mpi::kTableVersion) fail("its MPI module is of another Impel");
    return table;
  } catch (const Error& error) {
    fail("this is one of {} processes that a launcher started, but cannot reach the others: {}",
         launched, error.what());
  }
}

ProcessGroup join(int launched) {
  const mpi::Table& table = load_table(launched);
  undo_default_binding();
  mpi::Member world{};
  mpi::Member machine{};
  if (const mpi::Problem problem = table.join(&world, &machine)) fail("MPI failed: {}", problem);
  if (world.size != launched) {
    fail(
        "a launcher started {} processes, but MPI finds {}, so they would overwrite one another. "
        "Use the mpirun of the MPI that Impel was built with, or srun --mpi=pmix.",
        launched, world.size);
  }
  // It is never destroyed, since a static object of the program's may hold a group.
  static Courier& courier = *new Courier(table, world, Courier::Seconds(kDefaultTimeoutSeconds));
  std::atexit([] { courier.leave(); });
  MpiTeam near(courier, machine);
  return detail::GroupState::wrap(
      {.team = std::make_shared<MpiTeam>(courier, world),
       .local_rank = machine.rank,
       .local_size = machine.size,
       .cores = share_of_cores(near),
       .abort = [](int status) { courier.abort(status); },
       .set_timeout = [](double seconds) { courier.set_timeout(Courier::Seconds(seconds)); }});
}

}  // namespace

int ProcessGroup::launched() {
  // Open MPI's first, since mpirun may itself have been started by srun.
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* count = std::getenv(variable)) {
      return static_cast<int>(std::clamp<int64_t>(std::strtol(count, nullptr, 10), 1, INT_MAX));
    }
  }
  return 1;
}

ProcessGroup ProcessGroup::world() {
  static const ProcessGroup group = launched() > 1 ? join(launched()) : ProcessGroup();
  return group;
}

}  // namespace impel
