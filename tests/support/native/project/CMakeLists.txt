cmake_minimum_required(VERSION 3.16)
project(solve C Fortran)
find_package(fhelium_trace REQUIRED)

add_executable(in_c solve.c)
target_link_libraries(in_c fhelium_trace::fhelium_trace)

add_executable(in_fortran solve.f90)
target_link_libraries(in_fortran fhelium_trace::fortran)
