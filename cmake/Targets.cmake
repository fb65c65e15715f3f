# How libraries and programs are declared. Sources are globbed, so a new file needs no edit here.

# Adds impel::<name> from the .cpp files anywhere under TREES and directly in FOLDERS.
function(impel_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "TREES;FOLDERS;PUBLIC;PRIVATE")
  list(TRANSFORM arg_TREES APPEND "/*.cpp")
  list(TRANSFORM arg_FOLDERS APPEND "/*.cpp")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${arg_TREES})
  if(arg_FOLDERS)
    file(GLOB direct_sources CONFIGURE_DEPENDS ${arg_FOLDERS})
    list(APPEND sources ${direct_sources})
  endif()

  set(target impel_${name})
  add_library(${target} STATIC ${sources})
  impel_configure(${target})
  # So that they link into shared libraries too, such as Python's module, at no cost in inlining.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC}
    PRIVATE ${arg_PRIVATE} fmt::fmt $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
  add_library(impel::${name} ALIAS ${target})

  # For the installed package: every component that this one rests on, directly or not.
  set(rests_on "")
  foreach(library IN LISTS arg_PUBLIC arg_PRIVATE)
    if(library MATCHES "^impel::(.*)")
      get_property(below TARGET impel_${CMAKE_MATCH_1} PROPERTY IMPEL_RESTS_ON)
      list(APPEND rests_on ${CMAKE_MATCH_1} ${below})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES rests_on)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} IMPEL_RESTS_ON "${rests_on}")
  set_property(GLOBAL APPEND PROPERTY IMPEL_COMPONENTS ${name})
endfunction()

function(impel_program target)
  add_executable(${target} ${ARGN})
  impel_configure(${target})
endfunction()
