cmake_minimum_required(VERSION 3.16)
project(UsesKrylith C)

find_package(Krylith 99 QUIET)
if(Krylith_FOUND)
  message(FATAL_ERROR "version 99 was found")
endif()
find_package(Krylith 0.1 REQUIRED)

foreach(example finite_elements heat)
  add_executable(${example} ../../../examples/${example}.c)
  target_link_libraries(${example} PRIVATE Krylith::krylith m)
endforeach()

add_executable(static ../../../examples/poisson.c)
target_link_libraries(static PRIVATE Krylith::static)
target_link_options(static PRIVATE -Wl,--gc-sections)
