// Every rank runs each of these tests, under mpirun or alone, and checks its own results.
#pragma once
#include <gmock/gmock.h>

#include "formats/scratch.h"
#include "impel/device.h"
#include "impel/distributed.h"

namespace impel::test {

/// A fixture whose folder is rank 0's on every rank.
class Ranks : public Scratch {
 protected:
  void SetUp() override {
    // A rank that fails a test must not leave the others waiting for long.
    world.set_timeout(120);
    Scratch::SetUp();
    shared = world.exchange(folder.string()).front();
  }
  void TearDown() override {
    world.barrier();
    Scratch::TearDown();
  }

  ProcessGroup world = ProcessGroup::world();
  int rank = world.rank();
  int size = world.size();
  Path shared;
  UseDevice device{Device::cpu(1)};
};

/// Whether to run every combination, as scripts/check-distributed does, rather than a sample.
inline bool runs_everything() { return std::getenv("IMPEL_TEST_EVERYTHING") != nullptr; }

}  // namespace impel::test
