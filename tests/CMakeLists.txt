find_package(GTest REQUIRED)

# Each folder that holds *_test.cpp files is one program and one CTest entry.
file(GLOB test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM test_files REPLACE "/.*" "" OUTPUT_VARIABLE suites)
list(REMOVE_DUPLICATES suites)

foreach(suite IN LISTS suites)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  add_executable(${suite}_tests ${sources})
  impel_configure(${suite}_tests)
  # Optimising test code would double its compile time and save nothing.
  target_compile_options(${suite}_tests PRIVATE -O0)
  target_include_directories(${suite}_tests PRIVATE ${PROJECT_SOURCE_DIR}/src .)
  target_link_libraries(${suite}_tests PRIVATE impel::engine fmt::fmt GTest::gmock_main)
  add_test(NAME ${suite} COMMAND ${suite}_tests --gtest_brief=1
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()
