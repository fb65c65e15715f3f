// Each job of the command line, as a function. Link `impel::commands`; docs/cli.md has the details.
//
// A `model` is the name of a built-in architecture, a folder, an ONNX file or a hub id.
#pragma once
#include "impel/commands/bench.h"
#include "impel/commands/devices.h"
#include "impel/commands/eval.h"
#include "impel/commands/export.h"
#include "impel/commands/image_options.h"
#include "impel/commands/inspect.h"
#include "impel/commands/loaded_model.h"
#include "impel/commands/matmul_bench.h"
#include "impel/commands/plan.h"
#include "impel/commands/predict.h"
#include "impel/commands/profile.h"
#include "impel/commands/quantize.h"
#include "impel/commands/run.h"
#include "impel/commands/serve.h"
#include "impel/commands/sweep.h"
#include "impel/commands/text_model.h"
#include "impel/commands/train.h"
#include "impel/models.h"

namespace impel {

/// Such as "0.1.0".
[[nodiscard]] std::string_view version();

}  // namespace impel
