# A project of a user's own, which finds an installed Impel.
cmake_minimum_required(VERSION 3.25)
project(user CXX)

find_package(impel 0.1 REQUIRED COMPONENTS ${COMPONENT})
add_executable(user ${SOURCE})
target_link_libraries(user PRIVATE impel::${COMPONENT})
