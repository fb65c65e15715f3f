# A simulated CUDA device (docs/simulator.md). IMPEL_MODULE_PATH=build/simulator selects it.
set(folder ${PROJECT_BINARY_DIR}/simulator)

function(impel_configure_simulator target)
  impel_configure(${target})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ..)
  target_link_libraries(${target} PRIVATE impel_cuda_headers fmt::fmt ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE -O0 -fopenmp-simd)
endfunction()

# In place of NVIDIA's libraries. A test that links it can use simulator.h.
file(GLOB fakes CONFIGURE_DEPENDS fakes/*.cpp)
add_library(impel_simulator SHARED ${fakes})
impel_configure_simulator(impel_simulator)
# Only the arithmetic and the switching of threads are worth optimising.
set_source_files_properties(fakes/attention.cpp fakes/convolution.cpp fakes/matmul.cpp PROPERTIES
  COMPILE_OPTIONS "-O2;-fno-semantic-interposition")
# Neither the sanitizers nor a shadow stack can follow a jump from one stack to another.
set_source_files_properties(fakes/fibers.cpp PROPERTIES
  COMPILE_OPTIONS "-O2;-fno-sanitize=all;-fcf-protection=none")

set(libraries HINTS ${IMPEL_CUDA_PREFIX}/lib $ENV{CUDA_HOME}/lib64 /usr/local/cuda/lib64 NO_CACHE)
find_library(nvrtc libnvrtc.so.13 ${libraries})
find_library(built_ins NAMES nvrtc-builtins libnvrtc-builtins.so.13.0 ${libraries})
set_source_files_properties(fakes/nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS
  "IMPEL_COMPILER=\"${CMAKE_CXX_COMPILER}\";IMPEL_NVRTC=\"${nvrtc}\";IMPEL_NVRTC_BUILT_INS=\"${built_ins}\"")

# The real module, but for the two files that module/ replaces.
file(GLOB real CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/cuda/*.cpp)
list(FILTER real EXCLUDE REGEX "/(cudnn|loader)\\.cpp$")
add_library(impel_simulated_cuda MODULE ${real} module/cudnn.cpp module/loader.cpp)
impel_configure_simulator(impel_simulated_cuda)
set_target_properties(impel_simulated_cuda PROPERTIES
  OUTPUT_NAME impel_cuda CXX_VISIBILITY_PRESET hidden)
target_link_libraries(impel_simulated_cuda PRIVATE impel_simulator)
target_link_options(impel_simulated_cuda PRIVATE LINKER:--no-undefined)

file(GLOB cases CONFIGURE_DEPENDS cases/*.cpp)
add_executable(simulator_tests ${cases})
impel_configure_test(simulator_tests)
target_include_directories(simulator_tests PRIVATE ..)
target_link_libraries(simulator_tests PRIVATE
  impel_simulator impel_cuda_headers impel_test_support impel::commands GTest::gmock_main)
target_compile_definitions(simulator_tests PRIVATE IMPEL_SIMULATOR_FOLDER="${folder}")
set_target_properties(simulator_tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(simulator_tests impel_simulated_cuda)
add_test(NAME simulator COMMAND simulator_tests --gtest_brief=1)
set_tests_properties(simulator PROPERTIES
  ENVIRONMENT IMPEL_CACHE=${PROJECT_BINARY_DIR}/cache FAIL_REGULAR_EXPRESSION "CUDA violation")

# Two ranks under the real mpirun, whose libraries the sanitizers would blame for leaks.
if(TARGET impel_mpi AND MPIEXEC_EXECUTABLE AND NOT IMPEL_SANITIZE)
  add_executable(simulated_ranks_tests ranks/two_ranks.cpp)
  impel_configure_test(simulated_ranks_tests)
  target_include_directories(simulated_ranks_tests PRIVATE ..)
  target_link_libraries(simulated_ranks_tests PRIVATE
    impel_simulator impel_test_support impel::commands GTest::gmock_main)
  target_compile_definitions(simulated_ranks_tests PRIVATE IMPEL_SIMULATOR_FOLDER="${folder}")
  set_target_properties(simulated_ranks_tests PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(simulated_ranks_tests impel_simulated_cuda)
  add_test(NAME simulated_ranks
    COMMAND ${MPIEXEC_EXECUTABLE} -n 2 --allow-run-as-root --oversubscribe --bind-to none
      --host localhost --mca plm isolated $<TARGET_FILE:simulated_ranks_tests> --gtest_brief=1)
  set(variables IMPEL_SIMULATOR_WATCH=1 IMPEL_CACHE=${PROJECT_BINARY_DIR}/cache
    POCL_WORK_GROUP_METHOD=loops)
  set_tests_properties(simulated_ranks PROPERTIES
    ENVIRONMENT "${variables}" FAIL_REGULAR_EXPRESSION "CUDA violation" TIMEOUT 300)
endif()

foreach(user conformance_tests contract_tests emitter_tests graphs_tests language_tests)
  add_dependencies(${user} impel_simulated_cuda)
endforeach()
set(on_simulator IMPEL_TEST_DEVICE=cuda IMPEL_MODULE_PATH=${folder}
  IMPEL_CACHE=${PROJECT_BINARY_DIR}/cache)

add_test(NAME kernel_samples_on_simulator
  COMMAND emitter_tests --gtest_brief=1 --gtest_filter=*MatchTheReference*)
set_tests_properties(kernel_samples_on_simulator PROPERTIES
  ENVIRONMENT "${on_simulator}" FAIL_REGULAR_EXPRESSION "CUDA violation|SKIPPED")

add_test(NAME language_on_simulator
  COMMAND language_tests --gtest_brief=1 --gtest_filter=EachFamily/*Bf16*:*Tokens/llama
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
set_tests_properties(language_on_simulator PROPERTIES
  ENVIRONMENT "${on_simulator}" FAIL_REGULAR_EXPRESSION "CUDA violation")

add_test(NAME fallbacks_are_shown COMMAND impel bench mlp --device cuda --steps 1 --batch-size 2)
set_tests_properties(fallbacks_are_shown PROPERTIES
  ENVIRONMENT "${on_simulator};IMPEL_SIMULATOR_REFUSE=1"
  PASS_REGULAR_EXPRESSION "fallback, taken [0-9]+ times: matmul")

# The rows that reach the libraries, with every kernel given to the real NVRTC too.
add_test(NAME conformance_sample_on_simulator COMMAND conformance_tests --gtest_brief=1
  "--gtest_filter=Table/Conformance.*/*matmul*:Table/Conformance.*/*conv*:Table/Conformance.*/*attention*")
set(variables ${on_simulator} IMPEL_SIMULATOR_NVRTC=1 GTEST_TOTAL_SHARDS=17 GTEST_SHARD_INDEX=0)
set_tests_properties(conformance_sample_on_simulator PROPERTIES
  ENVIRONMENT "${variables}" FAIL_REGULAR_EXPRESSION "CUDA violation")
