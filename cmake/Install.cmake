# `cmake --install` and `cpack`; see docs/installing.md. The install components are "program",
# "library" and, for the archive and the wheel, "bundled".
if(NOT IMPEL_INSTALL)
  return()
endif()
include(CMakePackageConfigHelpers)

set(module_folder ${CMAKE_INSTALL_LIBDIR}/impel)
foreach(module cuda http mpi opencl)
  if(TARGET impel_${module})
    install(TARGETS impel_${module} LIBRARY DESTINATION ${module_folder} COMPONENT program)
  endif()
endforeach()

function(impel_install_library)
  set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/impel)
  get_property(components GLOBAL PROPERTY IMPEL_COMPONENTS)
  foreach(component IN LISTS components)
    install(TARGETS impel_${component} EXPORT impel_${component} ARCHIVE COMPONENT library)
    install(EXPORT impel_${component}
      NAMESPACE impel:: DESTINATION ${package_folder} COMPONENT library)
    get_property(rests_on TARGET impel_${component} PROPERTY IMPEL_RESTS_ON)
    string(APPEND foundations "set(impel_${component}_RESTS_ON ${rests_on})\n")
    string(PREPEND libraries " -limpel_${component}")
  endforeach()
  install(DIRECTORY include/impel TYPE INCLUDE COMPONENT library)

  configure_file(packaging/impelConfig.cmake.in packaging/impelConfig.cmake @ONLY)
  write_basic_package_version_file(packaging/impelConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES cmake/Needs.cmake
    ${PROJECT_BINARY_DIR}/packaging/impelConfig.cmake
    ${PROJECT_BINARY_DIR}/packaging/impelConfigVersion.cmake
    DESTINATION ${package_folder} COMPONENT library)

  set(requires "fmt libhwy")
  if(IMPEL_BUILD_COMPONENTS)
    string(APPEND requires " libexif libjpeg libpcre2-8 libpng libutf8proc libzip protobuf-lite zlib")
  endif()
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
    BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR} OUTPUT_VARIABLE headers_from_libraries)
  configure_file(packaging/impel.pc.in packaging/impel.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/packaging/impel.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
endfunction()

function(impel_install_program)
  set_target_properties(impel PROPERTIES INSTALL_RPATH $ORIGIN/../${module_folder})
  # The older kind of run path also serves the libraries that the bundled ones need.
  target_link_options(impel PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS impel impel_listener
    RUNTIME COMPONENT program LIBRARY DESTINATION ${module_folder} COMPONENT program)
  install(FILES packaging/completion.bash RENAME impel
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT program)
  install(FILES LICENSE README.md TYPE DOC COMPONENT program)
  # The manual, and all that it links to.
  install(DIRECTORY docs data examples include TYPE DOC COMPONENT program)

  # The page is made of the program's own help, so the program must run here.
  if(NOT CMAKE_CROSSCOMPILING AND NOT IMPEL_SANITIZE)
    add_custom_command(TARGET impel POST_BUILD VERBATIM
      COMMAND ${PROJECT_SOURCE_DIR}/packaging/manual-page $<TARGET_FILE:impel> impel.1)
    install(FILES ${PROJECT_BINARY_DIR}/impel.1
      DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT program)
  endif()

  install(CODE "
    set(program [[$<TARGET_FILE:impel>]])
    set(module [[$<TARGET_FILE:impel_listener>]])
    set(library_folder [[${module_folder}]])
    set(licence_folder [[${CMAKE_INSTALL_DOCDIR}/licences]])
    include([[${PROJECT_SOURCE_DIR}/packaging/bundle.cmake]])"
    COMPONENT bundled EXCLUDE_FROM_ALL)
endfunction()

impel_install_library()
if(TARGET impel)
  impel_install_program()
  include(cmake/Packages.cmake)
endif()
