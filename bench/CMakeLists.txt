# gemm/ needs the peers, so it is a project of its own, which bench/run configures.
impel_program(bench_steps steps.cpp)
target_link_libraries(bench_steps PRIVATE impel::commands)
