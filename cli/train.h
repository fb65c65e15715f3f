// What Python shares of `impel train`, beside `TrainingFlags`.
#pragma once
#include <nlohmann/json_fwd.hpp>

#include "arguments.h"
#include "impel/commands.h"

namespace impel::cli {

/// --out, --resume and --overwrite.
void add_folder_options(Arguments& arguments, CheckpointOptions& saving);

/// For `TrainJob::command`.
[[nodiscard]] std::string command_to_repeat(const Arguments& arguments);

[[nodiscard]] nlohmann::ordered_json json_of(const TrainReport& report);

}  // namespace impel::cli
