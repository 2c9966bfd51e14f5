cmake_minimum_required(VERSION 3.18)
project(budget LANGUAGES CXX)

find_package(heaptide 0.1 REQUIRED)
add_executable(budget budget.cpp)
target_link_libraries(budget PRIVATE heaptide::heaptide)
