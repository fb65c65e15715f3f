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
  target_include_directories(${target}
    PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target}
    PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE} fmt::fmt nlohmann_json::nlohmann_json)
  add_library(impel::${name} ALIAS ${target})
endfunction()

function(impel_program target)
  add_executable(${target} ${ARGN})
  impel_configure(${target})
endfunction()
