// The steps that are compiled for an H100 must not gain launches, or passes over memory.
#include <gtest/gtest.h>

#include "jobs/commands/subject.h"
#include "jobs/step.h"

namespace impel::test {
namespace {

struct StepCeiling {
  BenchJob job;
  int64_t launches;
  double gigabytes;  // Moved by all but the products.
};

TEST(Ceilings, OfTheLargeModelsOnAnH100) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "under ASan these take minutes, and small models go through the same code";
#endif
  const StepCeiling ceilings[] = {{{.model = "resnet50", .batch_size = 256}, 813, 68.5},
                                  {{.model = "unet", .batch_size = 32, .image_size = 256}, 333, 15},
                                  {{.model = "bert-large", .batch_size = 128}, 1317, 47},
                                  {{.model = "gpt2", .batch_size = 32, .length = 1024}, 482, 39.5}};
  for (const auto& [job, launches, gigabytes] : ceilings) {
    const Subject subject = subject_of(job);
    const TrainingStep step(
        *subject.model, *subject.optimizer, subject.task,
        {.compile = {
             .device = Device::cpu(), .precision = Precision::Bf16, .absent_gpu = AbsentGpu{}}});
    const ProgramInfo program = step.plan(fields_of(subject.batch), *job.batch_size).front();
    double bytes = 0;
    for (const LaunchCost& cost : program.costs) {
      if (cost.kind == LaunchCost::Kind::Other) bytes += static_cast<double>(cost.bytes);
    }
    EXPECT_LE(program.launches, launches) << job.model;
    EXPECT_LE(bytes / 1e9, gigabytes) << job.model;
  }
}

}  // namespace
}  // namespace impel::test
