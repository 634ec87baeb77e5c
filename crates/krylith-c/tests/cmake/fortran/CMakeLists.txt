cmake_minimum_required(VERSION 3.16)
project(UsesKrylith Fortran)

find_package(Krylith 0.1 REQUIRED)

foreach(source ../../../examples/poisson.f90 ../../../examples/newton.f90 ../../types.f90 ../../foundations.f90
               ../../least_squares.f90)
  get_filename_component(program ${source} NAME_WE)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE Krylith::fortran)
endforeach()
