# A project of a user's own, which finds an installed Impel, or fetches the engine.
cmake_minimum_required(VERSION 3.25)
project(user CXX)

if(FETCH_FROM)
  include(FetchContent)
  set(IMPEL_BUILD_COMPONENTS OFF)
  FetchContent_Declare(impel GIT_REPOSITORY ${FETCH_FROM} GIT_TAG HEAD)
  FetchContent_MakeAvailable(impel)
else()
  find_package(impel 0.1 REQUIRED COMPONENTS ${COMPONENT})
endif()
add_executable(user ${SOURCE})
target_link_libraries(user PRIVATE impel::${COMPONENT})
