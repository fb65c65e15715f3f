# What `cpack` makes: the Debian packages impel and libimpel-dev, and an archive of the program.

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The Impel authors")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME impel-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/packaging/contents.cmake)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME impel)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_DEPENDS ca-certificates)
if(TARGET impel_mpi)
  # It has mpirun, which --ranks and --gpus start.
  string(APPEND CPACK_DEBIAN_PROGRAM_PACKAGE_DEPENDS ", openmpi-bin")
endif()
set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libimpel-dev)
string(JOIN ", " CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS "impel (= ${PROJECT_VERSION})" pkg-config
  libexif-dev libfmt-dev libhwy-dev libjpeg-dev libpcre2-dev libpng-dev libprotobuf-dev
  libutf8proc-dev libzip-dev zlib1g-dev)
include(CPack)
