# Compiler settings shared by every target.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  # The kernels are vectorised by hand, so -O3 would buy little but compile time.
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(CCACHE ccache)
  if(CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  endif()
endif()

# With CMAKE_UNITY_BUILD, the files of a folder compile as one, and instantiate each template once.
function(impel_group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  # The files of these folders follow one pattern, and so repeat their local names.
  set(apart cli src/backends/cpu/products src/backends/cuda)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    # Such a file includes itself once for each SIMD target.
    file(STRINGS ${source} includes_itself REGEX "hwy/foreach_target.h")
    if(NOT includes_itself AND NOT folder IN_LIST apart)
      string(MAKE_C_IDENTIFIER ${folder} group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  # GCC takes an included source for a header, where a type should not be local.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

function(impel_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  # Designated initialisers leave fields at their defaults on purpose.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${IMPEL_WERROR}>:-Werror>)
  # A project that adds this one often names no build type, which would leave it unoptimised.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
  if(CMAKE_UNITY_BUILD)
    impel_group_by_folder(${target})
  endif()
  if(IMPEL_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    # ASan calls dlopen for the program, so only the older kind of run path is searched.
    target_link_options(${target} PUBLIC -fsanitize=address,undefined LINKER:--disable-new-dtags)
  endif()
endfunction()
