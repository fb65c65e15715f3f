# Races Impel's matrix product against oneDNN's and OpenBLAS's. It is a project of its own, so that
# Impel's build needs neither:
#   cmake -S bench/gemm -B build-gemm -G Ninja -DCMAKE_PREFIX_PATH=<where the peers are>
#   ninja -C build-gemm gemm_bench && build-gemm/gemm_bench
cmake_minimum_required(VERSION 3.25)
project(impel_gemm_bench LANGUAGES CXX)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_library(DNNL_LIBRARY dnnl REQUIRED)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(OPENBLAS_LIBRARY openblas REQUIRED)
find_path(OPENBLAS_INCLUDE_DIR openblas_config.h PATH_SUFFIXES openblas REQUIRED)

# The peers' prefix may hold other builds of Impel's own dependencies.
set(CMAKE_FIND_USE_CMAKE_PATH OFF)
set(CMAKE_FIND_USE_CMAKE_ENVIRONMENT_PATH OFF)
set(IMPEL_BUILD_COMPONENTS OFF)
add_subdirectory(../.. impel EXCLUDE_FROM_ALL)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED)

add_executable(gemm_bench main.cpp contenders.cpp peak.cpp)
impel_configure(gemm_bench)
target_include_directories(gemm_bench PRIVATE . ../../src)
set_source_files_properties(contenders.cpp PROPERTIES
  COMPILE_OPTIONS "-isystem${DNNL_INCLUDE_DIR};-isystem${OPENBLAS_INCLUDE_DIR}")
target_link_libraries(gemm_bench PRIVATE
  impel::engine hwy::hwy nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX
  ${DNNL_LIBRARY} ${OPENBLAS_LIBRARY})
# The peers may need a newer libstdc++ than the linker sees. At run time they find their own.
target_link_options(gemm_bench PRIVATE LINKER:--allow-shlib-undefined)
