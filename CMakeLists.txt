cmake_minimum_required(VERSION 3.25)
project(quire VERSION 0.1.0 LANGUAGES CXX)

option(QUIRE_TESTS "Build the tests and the kernel benchmarks" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The compiler must not fuse a multiply and an add on its own: a row's bits would then depend on the tile it fell in.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/targets.cmake)

# From the bottom layer up. A folder may include only those before it.
set(QUIRE_LAYERS base hub audio text execution accel models batch tasks server cli)
foreach(layer IN LISTS QUIRE_LAYERS)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

if(QUIRE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benches/kernels)
endif()
