#include <fmt/core.h>

#include <new>

#include "commands.h"
#include "console.h"
#include "impel/error.h"
#include "ranks.h"
#include "signals.h"

namespace impel::cli {
namespace {

// Of one process until it has joined the others.
ProcessGroup& group() {
  static ProcessGroup joined;
  return joined;
}

int report(std::string_view message, int status) {
  if (group().size() > 1) fail_together(group(), message, status);
  print_error(message);
  return status;
}

int run_program(int argc, const char* const* argv) try {
  survive_size_limits();
  group() = ProcessGroup::world();
  set_silent(group().rank() > 0);
  Arguments arguments(argc, argv);
  if (const Command* command = arguments.command()) {
    if (command->takes_ranks || group().size() == 1) return command->run(arguments);
    throw Error(fmt::format("'impel {}' is a job for one process, but a launcher started {}",
                            command->name, group().size()));
  }
  // With no command, parsing prints the help or the version, or else throws.
  return arguments.parse() ? kWrongInput : 0;
} catch (const Cancelled& stop) {
  return report(stop.what(), status_for(stop_signal()));
} catch (const RunError& error) {
  return report(error.what(), kFailed);
} catch (const InternalError& error) {
  return report(std::string("internal error: ") + error.what(), kFailed);
} catch (const Error& error) {
  return report(error.what(), kWrongInput);
} catch (const std::bad_alloc&) {
  return report("out of memory", kFailed);
} catch (const std::exception& error) {
  return report(error.what(), kFailed);
}

}  // namespace
}  // namespace impel::cli

int main(int argc, char** argv) { return impel::cli::run_program(argc, argv); }
