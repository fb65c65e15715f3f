#include "launcher.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "commands.h"
#include "console.h"
#include "impel/error.h"
#include "signals.h"

namespace impel::cli {
namespace {

std::atomic<pid_t> launcher = 0;
std::atomic<int> first_request = 0;

// On SIGINT or SIGTERM, mpirun would give the ranks a second to live. SIGUSR1 it only passes on.
// It is lost if there are no ranks yet, so it is repeated.
void ask_to_stop(int /*signal*/) {
  kill(launcher, SIGUSR1);
  alarm(1);
}

void pass_on(int signal) {
  int none = 0;
  if (first_request.compare_exchange_strong(none, signal)) return ask_to_stop(signal);
  kill(launcher, SIGTERM);
}

[[noreturn]] void become_mpirun(std::vector<std::string> words) {
  setsid();  // Out of the terminal's reach, so that Ctrl-C comes only through us.
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  // Or mpirun may load an OpenCL driver, whose LLVM takes SIGUSR1 for itself.
  setenv("HWLOC_COMPONENTS", "-opencl", 0);
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execvp(pointers[0], pointers.data());
  print_error(
      fmt::format("several ranks need Open MPI's mpirun (openmpi-bin), which cannot be run: {}",
                  std::generic_category().message(errno)));
  _exit(kWrongInput);
}

}  // namespace

int run_as_ranks(int count, const std::vector<std::string>& arguments) {
  std::vector<std::string> words{"mpirun", "-n", std::to_string(count), "--quiet",
                                 "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                                 // These ranks are all here, whatever hosts a scheduler names.
                                 "--host", "localhost",
                                 // No remote shell need be installed.
                                 "--mca", "plm", "isolated",
                                 std::filesystem::read_symlink("/proc/self/exe").string()};
  for (const std::string& word : arguments) words.emplace_back(word == ":" ? kShieldedColon : word);
  const pid_t child = fork();
  if (child < 0) throw RunError("cannot start mpirun: " + std::generic_category().message(errno));
  if (child == 0) become_mpirun(std::move(words));

  launcher = child;
  std::signal(SIGALRM, ask_to_stop);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) std::signal(signal, pass_on);
  int status = 0;
  waitpid(child, &status, 0);
  alarm(0);
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : status_for(WTERMSIG(status));
  if (first_request != 0 && code == status_for(SIGUSR1)) return status_for(first_request);
  if (first_request == 0 && code > status_for(0)) {
    print_error(
        fmt::format("a rank was ended by signal {}{}, and so were the others", code - status_for(0),
                    code == status_for(SIGKILL) ? " (killed, perhaps for lack of memory)" : ""));
  }
  return code;
}

}  // namespace impel::cli
