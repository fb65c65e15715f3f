# The HTTP server of `impel serve`, which is loaded only by that.
pkg_check_modules(IMPEL_cpp-httplib REQUIRED IMPORTED_TARGET cpp-httplib)
add_library(impel_listener MODULE src/formats/http/connection.cpp src/formats/http/listener.cpp)
impel_configure(impel_listener)
target_include_directories(impel_listener PRIVATE src)
target_link_libraries(impel_listener PRIVATE PkgConfig::IMPEL_cpp-httplib Threads::Threads)
add_dependencies(impel_commands impel_listener)
