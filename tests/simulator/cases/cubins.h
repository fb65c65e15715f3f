#pragma once
#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include <string>

namespace impel::test {

inline std::string cubin_of(const char* source, const char* option = "-arch=sm_90") {
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, source, "test.cu", 0, nullptr, nullptr);
  nvrtcCompileProgram(program, 1, &option);
  size_t size = 0;
  nvrtcGetCUBINSize(program, &size);
  std::string cubin(size, '\0');
  nvrtcGetCUBIN(program, cubin.data());
  nvrtcDestroyProgram(&program);
  return cubin;
}

inline cudaError_t load(cudaLibrary_t* library, const std::string& cubin) {
  return cudaLibraryLoadData(library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
}

}  // namespace impel::test
