cmake_minimum_required(VERSION 3.25)
project(quire VERSION 0.1.0 DESCRIPTION "Speech recognition and text generation server for CPUs" LANGUAGES CXX)

option(QUIRE_TESTS "Build the tests and the kernel benchmarks" OFF)

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/compiler.cmake)
include(cmake/targets.cmake)
include(cmake/silero.cmake)

# From the bottom layer up. A folder may include only those before it.
set(QUIRE_LAYERS base hub audio text execution accel models batch sampling runtime tasks diagnostics server cli)
foreach(layer IN LISTS QUIRE_LAYERS)
  add_subdirectory(src/${layer})
endforeach()

include(cmake/package.cmake)

if(QUIRE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benches/kernels)
  get_target_property(has_board quire_accel QUIRE_HAS_BOARD)
  if(has_board)
    add_subdirectory(benches/board_bandwidth)
  endif()
  add_subdirectory(benches/schema_walks)
endif()
