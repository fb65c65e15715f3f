# The outside libraries that each component links. The build and find_package(impel) both ask here.

set(impel_engine_PACKAGES fmt hwy Threads)
set(impel_readers_PACKAGES JPEG PNG ZLIB PkgConfig)
set(impel_readers_PKG_CONFIG libexif libzip)
set(impel_onnx_PACKAGES PkgConfig)
set(impel_onnx_PKG_CONFIG protobuf-lite)
set(impel_text_PACKAGES PkgConfig)
set(impel_text_PKG_CONFIG libpcre2-8 libutf8proc)

# `how` is REQUIRED or QUIET. What is not found is listed in impel_<component>_LACKS.
macro(impel_find_needs component how)
  set(impel_${component}_LACKS "")
  foreach(impel_need IN LISTS impel_${component}_PACKAGES)
    find_package(${impel_need} ${how})
    if(NOT ${impel_need}_FOUND)
      list(APPEND impel_${component}_LACKS ${impel_need})
    endif()
  endforeach()
  foreach(impel_need IN LISTS impel_${component}_PKG_CONFIG)
    if(PkgConfig_FOUND)
      # These targets are the whole project's, where a user's PkgConfig::ZIP may be another library.
      pkg_check_modules(IMPEL_${impel_need} ${how} IMPORTED_TARGET ${impel_need})
    endif()
    if(NOT TARGET PkgConfig::IMPEL_${impel_need})
      list(APPEND impel_${component}_LACKS ${impel_need})
    endif()
  endforeach()
endmacro()
