#include "simulator/fakes/hazards.h"

#include "simulator/fakes/card.h"
#include "simulator/fakes/kernel_abi.h"

namespace impel::simulator {
namespace {

// Under the card's lock.
std::span<const Access> claimed;
const char* hazard = nullptr;

void check_against_claims(const Access& access) {
  for (const Access& claim : claimed) {
    if (hazard != nullptr || !access.conflicts_with(claim)) continue;
    hazard = !claim.written   ? "writes a collective's input"
             : access.written ? "writes a collective's output"
                              : "reads a collective's output";
  }
}

}  // namespace

void run_beside(std::span<const Access> beside, std::span<const Access> accesses,
                FunctionRef<void()> run) {
  claimed = beside;
  hazard = nullptr;
  host().access = beside.empty() ? nullptr : note_access;
  for (const Access& access : accesses) check_against_claims(access);
  run();
  if (hazard != nullptr) {
    refuse(cudaErrorLaunchFailure, "work {}, and no event orders the two", hazard);
  }
}

void note_access(const void* address, long long bytes, bool written) {
  check_against_claims({address, bytes, written});
}

}  // namespace impel::simulator
