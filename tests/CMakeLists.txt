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
set(cli_libraries ${jobs_libraries})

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

add_dependencies(cli_tests impel)
target_compile_definitions(cli_tests PRIVATE IMPEL_PROGRAM="$<TARGET_FILE:impel>")
