#pragma once
#include "impel/commands.h"

namespace impel::cli {

/// Throws `Error` unless `name` is a product's.
[[nodiscard]] Product parse_product(const std::string& name);

/// Runs `impel bench matmul`, whose options are declared with those of `bench`.
void bench_matmul(MatmulBenchJob job, bool json);

}  // namespace impel::cli
