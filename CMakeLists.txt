cmake_minimum_required(VERSION 3.25)
project(impel VERSION 0.1.0 DESCRIPTION "Trains and runs neural networks" LANGUAGES CXX)

option(IMPEL_BUILD_COMPONENTS "Build the readers, the built-in models and the program" ON)
option(IMPEL_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(IMPEL_INSTALL "Add the rules of cmake --install and cpack" ${PROJECT_IS_TOP_LEVEL})
option(IMPEL_PYTHON "Build the Python package, with the nanobind that Python_EXECUTABLE has" OFF)
option(IMPEL_WERROR "Treat compiler warnings as errors" OFF)
option(IMPEL_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(IMPEL_FUZZ "Build the libFuzzer targets, which takes Clang" OFF)

include(GNUInstallDirs)
include(cmake/Needs.cmake)
include(cmake/Toolchain.cmake)
include(cmake/Targets.cmake)

# impel::engine: tensors, nn, safetensors, checkpoints, data sets, the loader and the trainer.
find_package(nlohmann_json REQUIRED)
impel_find_needs(engine REQUIRED)
impel_library(engine
  TREES src/base src/ir src/compiler src/runtime
    src/backends/cpu src/backends/gpu src/backends/reference src/tensor src/nn
  FOLDERS src/distributed src/formats src/data src/jobs src/jobs/choice
  PRIVATE hwy::hwy Threads::Threads ${CMAKE_DL_LIBS})
# For `#pragma omp simd` alone. It links no OpenMP runtime.
target_compile_options(impel_engine PRIVATE -fopenmp-simd)
# On Arm, GCC's first scheduling pass hoists loads until the micro-kernels' sums spill.
set_source_files_properties(src/backends/cpu/products/tile.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set_source_files_properties(src/jobs/choice/records.cpp src/jobs/agreement.cpp PROPERTIES
  COMPILE_DEFINITIONS IMPEL_VERSION="${PROJECT_VERSION}")

# Device modules are loaded at run time, so that one build starts on a machine without their drivers.
# CMake puts a link directory on the run path of each program that it builds.
target_link_directories(impel_engine INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_LIBDIR}/impel>)
find_package(OpenCL)
if(OpenCL_FOUND)
  add_library(impel_opencl MODULE src/backends/opencl/module.cpp)
  impel_configure(impel_opencl)
  target_include_directories(impel_opencl PRIVATE src)
  target_link_libraries(impel_opencl PRIVATE OpenCL::OpenCL)
  add_dependencies(impel_engine impel_opencl)
else()
  message(STATUS "OpenCL was not found, so its module is left out")
endif()
include(cmake/Cuda.cmake)
include(cmake/Mpi.cmake)

if(NOT IMPEL_BUILD_COMPONENTS)
  include(cmake/Install.cmake)
  return()
endif()

# impel::readers: IDX and NumPy data sets, and PNG and JPEG images.
impel_find_needs(readers REQUIRED)
impel_library(readers
  TREES src/data/arrays src/data/idx src/data/image
  PUBLIC impel::engine
  PRIVATE hwy::hwy JPEG::JPEG PNG::PNG ZLIB::ZLIB PkgConfig::IMPEL_libexif PkgConfig::IMPEL_libzip)

include(cmake/Hub.cmake)
include(cmake/Onnx.cmake)
include(cmake/Text.cmake)

# What language and image models share in reading their checkpoints. It has no public header.
impel_library(pretrained TREES src/models/pretrained PUBLIC impel::hub impel::text
  PRIVATE PkgConfig::IMPEL_libutf8proc)

# impel::vision: ResNets and vision transformers.
impel_library(vision
  TREES src/models/vision
  PUBLIC impel::hub impel::readers
  PRIVATE impel::pretrained)

# impel::language: tables, and language models with their data and generation.
impel_library(language
  TREES src/data/table src/data/text src/models/language src/jobs/language
  PUBLIC impel::hub impel::text
  PRIVATE impel::pretrained)

# impel::pictures: folders and lists of pictures, as data sets.
impel_library(pictures
  TREES src/data/pictures
  PUBLIC impel::readers
  PRIVATE impel::language)
target_compile_options(impel_pictures PRIVATE -fopenmp-simd)

# impel::commands: the built-in models, and each job of the command line as a function.
impel_library(commands
  TREES src/jobs/commands
  FOLDERS src/models
  PUBLIC impel::language impel::onnx impel::pictures impel::vision)
set_property(TARGET impel_commands PROPERTY COMPILE_DEFINITIONS IMPEL_VERSION="${PROJECT_VERSION}")
# The catalogue of GPUs is built in, as a string.
file(READ data/gpus.json catalogue)
file(CONFIGURE OUTPUT generated/gpus.json.inc CONTENT "R\"json(@catalogue@)json\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS data/gpus.json)
target_include_directories(impel_commands PRIVATE ${PROJECT_BINARY_DIR}/generated)
include(cmake/Listener.cmake)

# All of the program but main(), since Python takes the same options and gives the same results.
find_package(CLI11 REQUIRED)
file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.cpp$")
add_library(impel_cli STATIC ${cli_sources})
impel_configure(impel_cli)
set_target_properties(impel_cli PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(impel_cli PUBLIC src)
target_link_libraries(impel_cli
  PUBLIC impel::commands fmt::fmt nlohmann_json::nlohmann_json PRIVATE CLI11::CLI11)
impel_program(impel cli/main.cpp)
target_link_libraries(impel PRIVATE impel_cli)

# Under the sanitizers, optimising these would take far longer than they ever run.
if(IMPEL_SANITIZE AND NOT IMPEL_FUZZ)
  foreach(target impel_cli impel_commands impel_language impel_onnx impel_pictures impel_vision)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
endif()

include(cmake/Install.cmake)
if(IMPEL_PYTHON)
  add_subdirectory(python)
endif()

if(IMPEL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
