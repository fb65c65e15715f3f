# What hub_tests needs beyond other suites: the mock hub's server and hashes, and the program.
target_link_libraries(hub_tests PRIVATE impel::hub PkgConfig::IMPEL_cpp-httplib OpenSSL::Crypto)
target_sources(hub_tests PRIVATE cli/program.cpp)
target_compile_definitions(hub_tests PRIVATE IMPEL_PROGRAM="$<TARGET_FILE:impel>")
add_dependencies(hub_tests impel)
