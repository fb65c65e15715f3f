find_package(GTest REQUIRED)

function(impel_configure_test target)
  impel_configure(${target})
  # Optimising test code would double its compile time and save nothing.
  target_compile_options(${target} PRIVATE -O0)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src .)
  target_link_libraries(${target} PRIVATE
    impel::engine fmt::fmt nlohmann_json::nlohmann_json GTest::gmock)
endfunction()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(impel_test_support STATIC ${support_sources})
impel_configure_test(impel_test_support)

# What a suite links besides the engine.
set(data_libraries impel::readers ZLIB::ZLIB)
set(jobs_libraries impel::commands PNG::PNG ZLIB::ZLIB)
set(choice_libraries impel::commands)
set(cli_libraries ${jobs_libraries})
set(distributed_libraries impel::commands)
set(text_libraries impel::text)
set(language_libraries impel::commands)
set(onnx_libraries impel::commands)
set(pictures_libraries impel::commands ZLIB::ZLIB)
set(plan_libraries impel::commands)
set(serve_libraries impel::commands)
set(watching_libraries impel::commands)
set(onnx_ops_libraries impel::onnx)
set(tables_libraries impel::commands)
set(vision_models_libraries impel::commands)

# Each folder that holds *_test.cpp files is one program and one CTest entry.
file(GLOB test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM test_files REPLACE "/.*" "" OUTPUT_VARIABLE suites)
list(REMOVE_DUPLICATES suites)

foreach(suite IN LISTS suites)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  add_executable(${suite}_tests ${sources})
  impel_configure_test(${suite}_tests)
  target_link_libraries(${suite}_tests PRIVATE
    impel_test_support ${${suite}_libraries} GTest::gmock_main)
  add_test(NAME ${suite} COMMAND ${suite}_tests --gtest_brief=1
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()

add_subdirectory(distributed)
add_subdirectory(text)
add_subdirectory(language)
add_subdirectory(pictures)
add_subdirectory(fuzz)
add_subdirectory(vision_models)

include(hub/hub.cmake)

# What scripts/check-onnx questions. It builds this itself.
add_executable(onnx_driver EXCLUDE_FROM_ALL onnx/driver/main.cpp onnx/export_cases.cpp)
impel_configure_test(onnx_driver)
target_link_libraries(onnx_driver PRIVATE impel::commands)

foreach(suite plan serve tables watching)
  target_sources(${suite}_tests PRIVATE cli/program.cpp)
  add_dependencies(${suite}_tests impel)
  target_compile_definitions(${suite}_tests PRIVATE IMPEL_PROGRAM="$<TARGET_FILE:impel>")
endforeach()

add_dependencies(cli_tests impel)
target_compile_definitions(cli_tests PRIVATE IMPEL_PROGRAM="$<TARGET_FILE:impel>")

find_library(NVRTC_LIBRARY nvrtc HINTS /usr/local/cuda/lib64)
target_compile_definitions(emitter_tests PRIVATE IMPEL_NVRTC="${NVRTC_LIBRARY}")
target_sources(emitter_tests PRIVATE compiler/networks.cpp)

if(TARGET impel_opencl)
  # Compiling the kernels of the whole table is slow, so that is left to scripts/test-device.
  add_test(NAME conformance_sample_on_opencl
    COMMAND conformance_tests --gtest_brief=1 --gtest_filter=Table/Conformance.*)
  set_tests_properties(conformance_sample_on_opencl PROPERTIES
    ENVIRONMENT "IMPEL_TEST_DEVICE=opencl;GTEST_TOTAL_SHARDS=31;GTEST_SHARD_INDEX=0"
    SKIP_REGULAR_EXPRESSION "no OpenCL driver")

  add_test(NAME language_on_opencl
    COMMAND language_tests --gtest_brief=1 --gtest_filter=EachFamily/*-*Bf16*
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  add_test(NAME vision_models_on_opencl
    COMMAND vision_models_tests --gtest_brief=1 --gtest_filter=EachNetwork/*Gradients*
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(language_on_opencl vision_models_on_opencl PROPERTIES
    ENVIRONMENT IMPEL_TEST_DEVICE=opencl SKIP_REGULAR_EXPRESSION "no OpenCL driver")

  # Oclgrind exits with 0 whatever it finds, so its words decide.
  find_program(OCLGRIND oclgrind)
  if(OCLGRIND)
    set(checked ${OCLGRIND} --data-races --uniform-writes)
    set(findings "data race|Invalid (read|write)|divergence|Unaligned")
    add_test(NAME oclgrind_finds_nothing
      COMMAND ${checked} $<TARGET_FILE:emitter_tests> --gtest_filter=*MatchTheReference*)
    add_test(NAME oclgrind_finds_a_planted_race
      COMMAND ${checked} $<TARGET_FILE:emitter_tests> --gtest_filter=*Races --gtest_also_run_disabled_tests)
    set_tests_properties(oclgrind_finds_nothing PROPERTIES
      ENVIRONMENT IMPEL_TEST_DEVICE=opencl FAIL_REGULAR_EXPRESSION "${findings}|SKIPPED")
    set_tests_properties(oclgrind_finds_a_planted_race PROPERTIES PASS_REGULAR_EXPRESSION "${findings}")
  endif()
endif()

impel_program(version_1 compatibility/version_1.cpp)
target_link_libraries(version_1 PRIVATE impel::engine)
add_test(NAME compatibility
  COMMAND version_1 resume ${CMAKE_CURRENT_SOURCE_DIR}/compatibility/version_1 resumed)

if(IMPEL_INSTALL AND NOT IMPEL_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check ${PROJECT_BINARY_DIR})
endif()

if(IMPEL_PYTHON)
  add_subdirectory(manual)
  add_test(NAME python COMMAND ${IMPEL_TEST_PYTHON} -m pytest --quiet -p no:cacheprovider python
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(python PROPERTIES ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python;IMPEL_SNIPPETS=$<TARGET_FILE:manual_snippets>")
endif()

add_subdirectory(cuda)
if(TARGET impel_cuda_headers)
  add_subdirectory(simulator)
endif()

if(TARGET impel_simulated_cuda)
  add_dependencies(gpu_tests impel_simulated_cuda)
  set_tests_properties(gpu PROPERTIES ENVIRONMENT IMPEL_MODULE_PATH=${PROJECT_BINARY_DIR}/simulator)
  # scripts/test-device runs the last three on the simulator.
  set_tests_properties(gpu conformance contract graphs PROPERTIES
    FAIL_REGULAR_EXPRESSION "CUDA violation")
endif()

# No test reads or writes the user's cache. Without its vectoriser, PoCL compiles many times faster.
get_directory_property(all_tests TESTS)
set_property(TEST ${all_tests} APPEND PROPERTY ENVIRONMENT
  IMPEL_CACHE=${PROJECT_BINARY_DIR}/cache POCL_WORK_GROUP_METHOD=loops HF_HUB_OFFLINE=1)
