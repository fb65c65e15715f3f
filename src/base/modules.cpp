#include "base/modules.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "base/fail.h"

namespace impel {
namespace {

namespace fs = std::filesystem;

// A bare name is looked for on the program's run path.
fs::path locate(const std::string& file) {
  std::error_code ignored;
  const char* chosen = std::getenv("IMPEL_MODULE_PATH");
  for (const fs::path& folder : {fs::path(chosen == nullptr ? "" : chosen),
                                 fs::read_symlink("/proc/self/exe", ignored).parent_path()}) {
    if (!folder.empty() && fs::exists(folder / file, ignored)) return folder / file;
  }
  return file;
}

}  // namespace

const void* load_module(std::string_view name, const char* symbol, const ModuleAdvice& advice) {
  const fs::path file = locate(fmt::format("libimpel_{}.so", name));
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* address = library == nullptr ? nullptr : dlsym(library, symbol);
  if (address != nullptr) return address;
  const std::string reason = dlerror();
  // The reason starts with the file at fault: a bare name if that is the module, and is absent.
  if (file.has_parent_path() || !reason.starts_with(file.string() + ":")) {
    fail("{}; the module needs {}", reason, advice.needs);
  }
  fail("{} is not in IMPEL_MODULE_PATH, beside the program or on its run path{}{}", file.string(),
       advice.built_with.empty() ? "" : "; Impel has it only if it was built with ",
       advice.built_with);
}

}  // namespace impel
