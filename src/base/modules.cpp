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

const void* load_module(std::string_view name, const char* symbol, std::string_view cure) {
  const fs::path file = locate(fmt::format("libimpel_{}.so", name));
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* address = library == nullptr ? nullptr : dlsym(library, symbol);
  if (address == nullptr) fail("{}; {}", dlerror(), cure);
  return address;
}

}  // namespace impel
