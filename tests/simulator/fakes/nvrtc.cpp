// NVRTC, played by the host's compiler. With IMPEL_SIMULATOR_NVRTC set, the real one has a veto.
#include <dlfcn.h>
#include <fcntl.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>

#include <cstring>
#include <string>
#include <vector>

#include "simulator/fakes/card.h"
#include "simulator/fakes/kernel_abi.h"
#include "simulator/fakes/scratch.h"

namespace impel::simulator {
namespace {

struct Program {
  std::string source;
  std::string log;
  std::string image;
};

Program& program_of(nvrtcProgram handle) { return *reinterpret_cast<Program*>(handle); }

bool real_nvrtc_accepts(Program& program, int count, const char* const* options) {
  // NVRTC asks for this by name, and does not look beside itself.
  [[maybe_unused]] static void* const built_ins = dlopen(IMPEL_NVRTC_BUILT_INS, RTLD_NOW);
  static void* const library = dlopen(IMPEL_NVRTC, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    program.log = "cannot load " IMPEL_NVRTC;
    return false;
  }
#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))
  nvrtcProgram real = nullptr;
  REAL(nvrtcCreateProgram)(&real, program.source.c_str(), "kernels.cu", 0, nullptr, nullptr);
  const nvrtcResult status = REAL(nvrtcCompileProgram)(real, count, options);
  size_t size = 1;
  REAL(nvrtcGetProgramLogSize)(real, &size);
  program.log.resize(size - 1);
  REAL(nvrtcGetProgramLog)(real, program.log.data());
  REAL(nvrtcDestroyProgram)(&real);
#undef REAL
  return status == NVRTC_SUCCESS;
}

// Optimising would take longer than it saves on the small cases of tests.
bool compile_for_host(Program& program) {
  const ScratchFile source(as_host_code(program.source));
  const ScratchFile object;
  const ScratchFile log;
  std::vector<const char*> words = {
      IMPEL_COMPILER, "-std=c++17", "-O0", "-w", "-pipe", "-shared", "-fPIC", "-nostdlib",
      "-nostdinc", "-fno-builtin", "-fno-exceptions", "-fno-asynchronous-unwind-tables", "-s",
      // As on a card, integers wrap and a misaligned access is a fault.
      "-fwrapv", "-fno-strict-aliasing", "-fsanitize=alignment", "-fno-sanitize-recover=all"};
  // The thread sanitizer's calls, which the dialect answers itself.
  if (knobs().watches_kernels) {
    words.insert(words.end(), {"-DSIMULATOR_WATCH", "-fsanitize=thread",
                               "--param=tsan-instrument-func-entry-exit=0"});
  }
  words.insert(words.end(), {"-xc++", source.path().c_str(), "-o", object.path().c_str(), nullptr});
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.path().c_str(), O_WRONLY, 0);
  pid_t child = 0;
  int status = posix_spawn(&child, words[0], &actions, nullptr,
                           const_cast<char* const*>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  while (child != 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  program.log = log.read();
  if (status == 0) program.image = object.read();
  return status == 0;
}

// 0 for a virtual architecture, which gives no cubin.
int architecture_in(int count, const char* const* options) {
  for (int i = 0; i < count; ++i) {
    if (const char* name = std::strstr(options[i], "sm_")) return std::stoi(name + 3);
  }
  return 0;
}

nvrtcResult compile(Program& program, int count, const char* const* options) {
  guarded(__func__, [] { ++tally().compilations; });
  const int architecture = architecture_in(count, options);
  if (architecture == 0) return NVRTC_SUCCESS;
  if (architecture < 75) return NVRTC_ERROR_INVALID_OPTION;
  if (checks_with_nvrtc() && !real_nvrtc_accepts(program, count, options))
    return NVRTC_ERROR_COMPILATION;
  if (!compile_for_host(program)) return NVRTC_ERROR_COMPILATION;
  const ImageHeader header{dialect_version(), std::hash<std::string>()(program.image),
                           std::ssize(program.image), architecture};
  program.image.insert(0, reinterpret_cast<const char*>(&header), sizeof header);
  return NVRTC_SUCCESS;
}

}  // namespace

bool checks_with_nvrtc() { return std::getenv("IMPEL_SIMULATOR_NVRTC") != nullptr; }

}  // namespace impel::simulator

using namespace impel::simulator;

const char* nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "another NVRTC status";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int headers, const char* const* /*texts*/,
                               const char* const* /*names*/) {
  if (source == nullptr || headers != 0) return NVRTC_ERROR_INVALID_INPUT;
  *program = reinterpret_cast<nvrtcProgram>(new Program{source});
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete &program_of(std::exchange(*program, nullptr));
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  return compile(program_of(program), count, options);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  *size = program_of(program).log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  const std::string& text = program_of(program).log;
  std::memcpy(log, text.c_str(), text.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program_of(program).image.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  program_of(program).image.copy(cubin, std::string::npos);
  return NVRTC_SUCCESS;
}
