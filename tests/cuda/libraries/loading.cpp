// The real module and NVIDIA's real libraries, as far as they go without a card.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "backends/cuda/loader.h"
#include "backends/cuda/nvrtc.h"
#include "impel/device.h"
#include "impel/error.h"

namespace impel::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

[[noreturn]] void open_a_card() {
  try {
    std::ignore = Device::cuda();
  } catch (const Error& error) {
    std::cerr << error.what();
  }
  std::_Exit(0);
}

// Each case is a process of its own, since a library stays loaded.
TEST(LoadingDeathTest, NamesWhatIsMissing) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((setenv("IMPEL_CUDA_LIBRARIES", "/nowhere", 1), open_a_card()),
              testing::ExitedWithCode(0), "libcudart.so.13 was not found; run scripts/setup-cuda");
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "there is a driver";
  EXPECT_EXIT(open_a_card(), testing::ExitedWithCode(0),
              "'cuda:0' cannot be used: there is no NVIDIA driver .*install version 580");
}

// A folder laid out as PyTorch's wheels are.
TEST(Loading, NamesALibraryThatIsMissingOrOfAnotherVersion) {
  const fs::path wheels = fs::path(testing::TempDir()) / std::to_string(getpid()) / "nvidia";
  const auto install = [&](const fs::path& file) {
    fs::create_directories((wheels / file).parent_path());
    std::ofstream(wheels / file).put('x');
  };
  const auto fails_with = [](const std::string& words) {
    return ThrowsMessage<Error>(AllOf(HasSubstr(words), HasSubstr("IMPEL_CUDA_LIBRARIES")));
  };
  install("cu13/lib/libcudart.so.13");
  setenv("IMPEL_CUDA_LIBRARIES", (wheels / "cu13/lib").c_str(), 1);
  EXPECT_THAT(cuda::describe_libraries, fails_with("libnvrtc.so.13 was not found"));
  install("cu13/lib/libnvrtc.so.13");
  install("cublas/lib/libcublasLt.so.12");
  EXPECT_THAT(cuda::describe_libraries, fails_with("libcublasLt.so.12 is of another version"));
  EXPECT_THAT(cuda::load_nccl, fails_with("libnccl.so.2 was not found"));
  unsetenv("IMPEL_CUDA_LIBRARIES");
  fs::remove_all(wheels.parent_path());
  EXPECT_THAT(cuda::describe_libraries(), HasSubstr("cuDNN 9"));
}

TEST(Loading, FindsEachFunctionOfNcclThatIsCalled) {
  for (const char* name : {"ncclGetUniqueId", "ncclCommInitRankConfig", "ncclCommGetAsyncError",
                           "ncclCommFinalize", "ncclCommDestroy", "ncclCommAbort", "ncclGroupStart",
                           "ncclGroupEnd", "ncclAllReduce", "ncclReduceScatter", "ncclAllGather",
                           "ncclBroadcast", "ncclGetErrorString", "ncclGetLastError"}) {
    EXPECT_NE(cuda::find_function(name), nullptr) << name;
  }
}

TEST(Nvrtc, GivesACubinOrSaysWhyNot) {
  const char* kernel = R"(extern "C" __global__ void fill(float* x) { x[threadIdx.x] = 1; })";
  const std::vector<char> cubin = cuda::compile_cubin(kernel, 90);
  EXPECT_THAT(std::string(cubin.begin(), cubin.end()), testing::StartsWith("\177ELF"));
  EXPECT_THAT([&] { return cuda::compile_cubin(kernel, 990); },
              ThrowsMessage<Error>(HasSubstr("cannot compile for sm_990")));
  EXPECT_THAT([] { return cuda::compile_cubin("int x = missing;", 90); },
              ThrowsMessage<Error>(HasSubstr("\"missing\" is undefined")));
}

}  // namespace
}  // namespace impel::test
