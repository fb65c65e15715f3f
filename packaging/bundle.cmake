# Run on installing: gives the archive and the wheel the libraries that a bare system lacks.
# It takes `program` and `module`, which need them, and `library_folder` and `licence_folder`.

# Debian keeps a package's terms in one file, and the texts that many share in another folder.
function(install_licence library)
  execute_process(COMMAND dpkg-query --search */${library} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  file(REAL_PATH /usr/share/doc/${package}/copyright terms)
  if(NOT package OR NOT EXISTS ${terms})
    message(WARNING "The licence of ${library} was not found. Add it before you pass this on.")
    return()
  endif()
  file(INSTALL ${terms} DESTINATION ${licence_folder} RENAME ${package})
  file(READ ${terms} text)
  string(REGEX MATCHALL "/usr/share/common-licenses/[-.A-Za-z0-9]*[A-Za-z0-9]" shared "${text}")
  foreach(file IN LISTS shared)
    if(EXISTS ${file})
      file(INSTALL ${file} DESTINATION ${licence_folder} FOLLOW_SYMLINK_CHAIN)
    endif()
  endforeach()
endfunction()

cmake_path(ABSOLUTE_PATH library_folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
cmake_path(ABSOLUTE_PATH licence_folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} MODULES ${module}
  PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|gcc_s|stdc\\+\\+|ssl|crypto|z|bz2))\\.so"
  RESOLVED_DEPENDENCIES_VAR libraries)
foreach(library IN LISTS libraries)
  # One file, under the name that is asked for, since a wheel would make a copy of each link.
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} file)
  file(INSTALL ${file} DESTINATION ${library_folder} RENAME ${name})
  install_licence(${name})
endforeach()
