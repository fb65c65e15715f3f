cmake_minimum_required(VERSION 3.25)
project(impel VERSION 0.1.0 LANGUAGES CXX)

option(IMPEL_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(IMPEL_WERROR "Treat compiler warnings as errors" OFF)
option(IMPEL_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

include(cmake/Toolchain.cmake)

find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS
  src/base/*.cpp src/ir/*.cpp src/compiler/*.cpp src/runtime/*.cpp src/backends/*.cpp
  src/tensor/*.cpp src/nn/*.cpp)
add_library(impel_engine STATIC ${engine_sources})
add_library(impel::engine ALIAS impel_engine)
impel_configure(impel_engine)
target_include_directories(impel_engine PUBLIC include PRIVATE src)
target_link_libraries(impel_engine PRIVATE
  fmt::fmt hwy::hwy nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX Threads::Threads)

if(IMPEL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
