# The extension impel._core. In the build's own python/ folder, the package can be imported as it is.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(impel_python NB_SUPPRESS_WARNINGS ${sources})
impel_configure(impel_python)
target_include_directories(impel_python PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(impel_python PRIVATE impel_cli)
# It exports nothing of Impel's, and its run path also serves the libraries that those bundled need.
target_link_options(impel_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--disable-new-dtags)
set(package ${CMAKE_CURRENT_BINARY_DIR}/impel)
set_target_properties(impel_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib/impel)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
install(TARGETS impel_python LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)

file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/impel ${package}/bin/impel SYMBOLIC)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/impel impel/*.py impel/*.pyi)
foreach(file IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/impel/${file} ${package}/${file} SYMBOLIC)
endforeach()

if(IMPEL_BUILD_TESTS)
  set(IMPEL_TEST_PYTHON ${Python_EXECUTABLE} PARENT_SCOPE)
endif()
