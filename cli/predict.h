// What Python shares of `impel predict`.
#pragma once
#include "arguments.h"
#include "impel/commands.h"

namespace impel::cli {

/// All that says how to predict, but the model, the inputs and --out.
void add_predicting_options(Arguments& arguments, PredictJob& job);

}  // namespace impel::cli
