# A project that can do without Impel or parts of it, and that has pkg-config targets of its own.
cmake_minimum_required(VERSION 3.25)
project(optional CXX)

set(CMAKE_DISABLE_FIND_PACKAGE_PNG ON)
find_package(impel QUIET)
if(impel_FOUND)
  message(FATAL_ERROR "All of Impel was found without libpng")
endif()

find_package(impel REQUIRED COMPONENTS onnx OPTIONAL_COMPONENTS vision)
if(NOT TARGET impel::onnx OR impel_vision_FOUND)
  message(FATAL_ERROR "impel::onnx should be found without libpng, and impel::vision should not")
endif()

pkg_check_modules(PROTOBUF REQUIRED IMPORTED_TARGET zlib)
get_target_property(libraries PkgConfig::PROTOBUF INTERFACE_LINK_LIBRARIES)
if(libraries MATCHES protobuf)
  message(FATAL_ERROR "Impel took the name PkgConfig::PROTOBUF")
endif()
