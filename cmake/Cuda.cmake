# The CUDA module. It is built from NVIDIA's headers alone, and finds the libraries when it runs.
# Where those headers are found, the interface target impel_cuda_headers has them.

set(IMPEL_CUDA_PREFIX "$ENV{HOME}/.local/share/impel/cuda"
  CACHE PATH "Where scripts/setup-cuda installs")
option(IMPEL_CUDA "Build the CUDA module if its headers are found" ON)

# Refuses a folder whose header of that name is not of the version that the module is written for.
function(impel_check_cuda_version result folder)
  set(version_cuda_runtime_api.h cuda_runtime_api.h "CUDART_VERSION +13[0-9][0-9][0-9]")
  set(version_cublasLt.h cublas_api.h "CUBLAS_VER_MAJOR 13")
  set(version_cudnn.h cudnn_version.h "CUDNN_MAJOR 9")
  set(version_nccl.h nccl.h "NCCL_CONFIG_INITIALIZER")
  if(DEFINED version_${header})
    list(GET version_${header} 0 file)
    list(GET version_${header} 1 pattern)
    file(STRINGS ${folder}/${file} lines REGEX "#define ${pattern}")
    if(NOT lines)
      set(${result} FALSE PARENT_SCOPE)
    endif()
  endif()
endfunction()

function(impel_add_cuda_module)
  set(roots ${IMPEL_CUDA_PREFIX} $ENV{CUDA_HOME} /usr/local/cuda)
  set(headers cuda_runtime_api.h nvrtc.h cublasLt.h cudnn.h nccl.h)
  set(pieces "the CUDA 13 runtime" NVRTC "cuBLASLt 13" "cuDNN 9" "NCCL 2.14 or later")
  set(folders "")
  set(missing "")
  foreach(header piece IN ZIP_LISTS headers pieces)
    unset(folder)
    find_path(folder ${header} HINTS ${roots} PATH_SUFFIXES include
      VALIDATOR impel_check_cuda_version NO_CACHE)
    if(folder)
      list(APPEND folders ${folder})
    else()
      list(APPEND missing "${piece}")
    endif()
  endforeach()
  if(NOT missing)
    add_library(impel_cuda_headers INTERFACE)
    target_include_directories(impel_cuda_headers SYSTEM INTERFACE ${folders})
  endif()

  set(front_end ${IMPEL_CUDA_PREFIX}/cudnn-frontend-1.23.0/include)
  if(NOT EXISTS ${front_end}/cudnn_frontend.h)
    list(APPEND missing "the cuDNN front end 1.23.0")
  endif()
  if(missing)
    list(JOIN missing ", " missing)
    message(STATUS "The CUDA module is left out, for want of ${missing}: run scripts/setup-cuda")
    return()
  endif()
  if(IMPEL_SANITIZE)
    message(STATUS "The CUDA module is left out, since the driver does not run under the sanitizers")
    return()
  endif()

  # All but the table, so that tests can plan for a card that is not there.
  file(GLOB sources CONFIGURE_DEPENDS src/backends/cuda/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/module\\.cpp$")
  add_library(impel_cuda_parts STATIC ${sources})
  add_library(impel_cuda MODULE src/backends/cuda/module.cpp)
  foreach(target impel_cuda_parts impel_cuda)
    impel_configure(${target})
    set_target_properties(${target} PROPERTIES
      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    target_include_directories(${target} PRIVATE include src)
    target_link_libraries(${target} PRIVATE impel_cuda_headers fmt::fmt ${CMAKE_DL_LIBS})
  endforeach()
  target_include_directories(impel_cuda_parts SYSTEM PRIVATE ${front_end})
  target_link_libraries(impel_cuda PRIVATE impel_cuda_parts)
  target_link_options(impel_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
  add_dependencies(impel_engine impel_cuda)

  # Optimising the front end would take minutes, and a replayed step does not run it.
  set_source_files_properties(src/backends/cuda/cudnn.cpp PROPERTIES
    COMPILE_OPTIONS -O0
    COMPILE_DEFINITIONS "CUDNN_FRONTEND_SKIP_JSON_LIB;NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING")
  # The libraries beside these headers are looked for at run time.
  list(REMOVE_DUPLICATES folders)
  list(TRANSFORM folders APPEND "/../lib*")
  list(JOIN folders ":" folders)
  set_source_files_properties(src/backends/cuda/loader.cpp PROPERTIES
    COMPILE_DEFINITIONS IMPEL_CUDA_FOLDERS="${folders}")
endfunction()

if(IMPEL_CUDA)
  impel_add_cuda_module()
endif()
