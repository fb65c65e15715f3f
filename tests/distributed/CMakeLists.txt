# Alone, the program checks what needs no other rank. The rest is for mpirun.
find_program(MPIRUN mpirun)
if(NOT TARGET impel_mpi OR NOT MPIRUN)
  return()
endif()

set(launch ${MPIRUN} --allow-run-as-root --oversubscribe --bind-to none --mca plm isolated)
set(counts 2 3 4)
if(IMPEL_SANITIZE)
  set(counts 2)
endif()
foreach(count IN LISTS counts)
  add_test(NAME distributed_on_${count}_ranks
    COMMAND ${launch} -n ${count} $<TARGET_FILE:distributed_tests> --gtest_brief=1
      --gtest_filter=-Schedule.*:Pieces.*
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/..)
  # Open MPI does not free all that it takes.
  set_tests_properties(distributed_on_${count}_ranks PROPERTIES PROCESSORS 2
    ENVIRONMENT "ASAN_OPTIONS=detect_leaks=0;IMPEL_CACHE=${PROJECT_BINARY_DIR}/cache;HF_HUB_OFFLINE=1")
endforeach()
