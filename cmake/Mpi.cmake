# The MPI module, which joins the processes that mpirun or srun starts.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(MPI_FOUND)
  add_library(impel_mpi MODULE src/distributed/mpi/module.cpp)
  impel_configure(impel_mpi)
  target_compile_options(impel_mpi PRIVATE -fopenmp-simd)
  target_include_directories(impel_mpi PRIVATE include src)
  target_link_libraries(impel_mpi PRIVATE MPI::MPI_CXX)
  add_dependencies(impel_engine impel_mpi)
else()
  message(STATUS "MPI was not found, so its module is left out: a job can have only one rank")
endif()
