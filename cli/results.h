// Each command's result on standard output, for people or as JSON.
#pragma once
#include "impel/commands.h"

namespace impel::cli {

void print(const TrainJob& job, const TrainReport& report, bool json);
void print(const Evaluation& evaluation, bool json);
void print(const Prediction& prediction, bool json);
void print(const BenchJob& job, const BenchReport& report, bool json);
void print(const std::vector<DeviceReport>& devices, bool json);

}  // namespace impel::cli
