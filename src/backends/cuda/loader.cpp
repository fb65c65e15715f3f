#include "backends/cuda/loader.h"

#include <dlfcn.h>
#include <glob.h>

#include <filesystem>
#include <sstream>
#include <vector>

#include "base/fail.h"

namespace impel::cuda {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr size_t kCudaMajor = 13;

struct Library {
  const char* stem;
  size_t major;

  [[nodiscard]] std::string file() const { return fmt::format("{}.so.{}", stem, major); }
};

constexpr Library kRuntime{"libcudart", kCudaMajor};
constexpr Library kNvrtc{"libnvrtc", kCudaMajor};
constexpr Library kCublasLt{"libcublasLt", kCudaMajor};
constexpr Library kCudnn{"libcudnn", 9};
constexpr Library kNccl{"libnccl", 2};

constexpr const char* kCure =
    "run scripts/setup-cuda, or name the folders of CUDA 13's libraries in IMPEL_CUDA_LIBRARIES";

Paths split(const char* list) {
  Paths paths;
  std::istringstream stream(list == nullptr ? "" : list);
  for (std::string path; std::getline(stream, path, ':');) {
    if (!path.empty()) paths.emplace_back(path);
  }
  return paths;
}

// Patterns for the folders that may hold a library, the most deliberate choice first.
Paths folders() {
  if (Paths named = split(std::getenv("IMPEL_CUDA_LIBRARIES")); !named.empty()) return named;
  Paths found = split(std::getenv("LD_LIBRARY_PATH"));
  const auto add = [&](const Paths& roots, const char* below) {
    for (const fs::path& root : roots) found.push_back(root / below);
  };
  add(split(std::getenv("CUDA_HOME")), "lib64");
  add(split(IMPEL_CUDA_FOLDERS), "");
  add({"/usr/local/cuda", "/usr/local/cuda-13*", "/usr"}, "lib64");
  add({"/usr/lib"}, "*-linux-gnu");
  add(split(std::getenv("CONDA_PREFIX")), "lib");
  add(split(std::getenv("HOME")), ".local/share/impel/cuda/lib");

  // PyTorch's wheels, under each Python that the user is likely to run.
  Paths pythons = split(std::getenv("VIRTUAL_ENV"));
  for (const fs::path& bin : split(std::getenv("PATH"))) {
    if (bin.is_absolute()) pythons.push_back(bin / "..");
  }
  for (const fs::path& home : split(std::getenv("HOME"))) {
    pythons.insert(pythons.end(), {home / ".local", home / ".pyenv/versions/*"});
  }
  add(pythons, "lib/python3*/*-packages/nvidia/*/lib");
  return found;
}

// The first file of that name, or an empty path.
fs::path search(const Paths& patterns, const std::string& name) {
  for (const fs::path& folder : patterns) {
    glob_t matches{};
    const bool found = glob((folder / name).c_str(), 0, nullptr, &matches) == 0;
    fs::path path = found ? matches.gl_pathv[0] : "";
    globfree(&matches);
    if (found) return path;
  }
  return {};
}

fs::path locate(const Library& library) {
  Paths places = folders();
  // Libraries that were installed together suit each other.
  if (const fs::path runtime = search(places, kRuntime.file()); !runtime.empty()) {
    const fs::path beside = runtime.parent_path();
    const fs::path wheels = fs::canonical(beside / "../..");
    if (wheels.filename() == "nvidia") places.insert(places.begin(), {beside, wheels / "*/lib"});
  }
  if (fs::path path = search(places, library.file()); !path.empty()) return path;
  if (const fs::path other = search(places, library.stem + std::string(".so.*")); !other.empty()) {
    fail<RunError>("{} is needed, and {} is of another version; {}", library.file(), other.string(),
                   kCure);
  }
  fail<RunError>("{} was not found; {}", library.file(), kCure);
}

void* load(const fs::path& path) {
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) fail<RunError>("{}; {}", dlerror(), kCure);
  return handle;
}

template <const Library& kLibrary>
void* loaded() {
  static void* const handle = load(locate(kLibrary));
  return handle;
}

// NVRTC asks for its built-ins by name, and does not look beside itself.
void* load_nvrtc() {
  static void* const handle = [] {
    const fs::path builtins = search({locate(kNvrtc).parent_path()},
                                     fmt::format("libnvrtc-builtins.so.{}.*", kCudaMajor));
    if (!builtins.empty()) load(builtins);
    return loaded<kNvrtc>();
  }();
  return handle;
}

void* function_in(void* library, const char* name) {
  void* address = dlsym(library, name);
  if (address == nullptr) fail<RunError>("{}; {}", dlerror(), kCure);
  return address;
}

size_t ask_cudnn(const char* name) {
  return reinterpret_cast<size_t (*)()>(function_in(loaded<kCudnn>(), name))();
}

}  // namespace

void* find_function(const char* name) {
  const std::string_view text = name;
  if (text.starts_with("nvrtc")) return function_in(load_nvrtc(), name);
  if (text.starts_with("nccl")) return function_in(loaded<kNccl>(), name);
  if (text.starts_with("cublasLt")) return function_in(loaded<kCublasLt>(), name);
  return function_in(text.starts_with("cudnn") ? load_cudnn() : loaded<kRuntime>(), name);
}

std::string describe_libraries() {
  const uintmax_t nvrtc_bytes = fs::file_size(locate(kNvrtc));
  const uintmax_t cublas_bytes = fs::file_size(locate(kCublasLt));
  // Its builds for each version of CUDA have the same name.
  if (const size_t major = ask_cudnn("cudnnGetCudartVersion") / 1000; major != kCudaMajor) {
    fail<RunError>("{} was built for CUDA {}, not {}; {}", locate(kCudnn).string(), major,
                   kCudaMajor, kCure);
  }
  // Asking the other two for their versions would load hundreds of megabytes.
  return fmt::format("cuDNN {}, cuBLASLt of {} bytes, NVRTC of {} bytes",
                     ask_cudnn("cudnnGetVersion"), cublas_bytes, nvrtc_bytes);
}

void* load_cudnn() {
  load_nvrtc();
  loaded<kCublasLt>();
  return loaded<kCudnn>();
}

void load_nccl() { loaded<kNccl>(); }

}  // namespace impel::cuda
