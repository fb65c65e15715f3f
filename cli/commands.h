// The program's commands. Each has its flags, help, run and printing in the file of its name, but
// for `run`, which is beside `inspect`.
#pragma once
#include <array>

#include "arguments.h"

namespace impel::cli {

inline constexpr int kFailed = 1;
inline constexpr int kWrongInput = 2;

struct Command {
  const char* name;
  const char* summary;
  const char* examples;
  /// Declares its options, parses them, does the job and gives the exit status.
  int (*run)(Arguments& arguments);
  bool takes_ranks = false;  ///< Whether several processes can do it together.
};

extern const Command kTrain;
extern const Command kSweep;
extern const Command kEval;
extern const Command kPredict;
extern const Command kGenerate;
extern const Command kServe;
extern const Command kRun;
extern const Command kInspect;
extern const Command kMerge;
extern const Command kQuantize;
extern const Command kExport;
extern const Command kTokenize;
extern const Command kDownload;
extern const Command kPlan;
extern const Command kBench;
extern const Command kDevices;

/// In the order of the help.
inline constexpr std::array kCommands{
    &kTrain, &kSweep,    &kEval,   &kPredict,  &kGenerate, &kServe, &kRun,   &kInspect,
    &kMerge, &kQuantize, &kExport, &kTokenize, &kDownload, &kPlan,  &kBench, &kDevices,
};

}  // namespace impel::cli
