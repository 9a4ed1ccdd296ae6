# The kernels and their tests alone, for .ci/aarch64. It needs no Arm library: fmt, spdlog and nlohmann_json are used as
# headers, which Debian's cross compiler finds in /usr/include, and GoogleTest is built from Debian's sources.
cmake_minimum_required(VERSION 3.25)
project(quire_aarch64 LANGUAGES C CXX)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)

include(${PROJECT_SOURCE_DIR}/cmake/compiler.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/targets.cmake)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(QUIRE_BOARD OFF)
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)

file(GLOB_RECURSE lower_layers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/base/*.cpp ${PROJECT_SOURCE_DIR}/src/execution/*.cpp)
list(FILTER lower_layers EXCLUDE REGEX "/executor\\.cpp$")
add_library(quire_execution STATIC ${lower_layers})
target_include_directories(quire_execution PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(quire_execution PUBLIC FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)

# Unoptimised code is too slow under emulation.
add_compile_options(-O1)
add_subdirectory(${PROJECT_SOURCE_DIR}/src/accel accel)

add_subdirectory(${PROJECT_SOURCE_DIR}/tests/support support)
file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/accel/*.cpp)
add_executable(accel_tests ${tests} chosen_isa_test.cpp)
target_include_directories(accel_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(accel_tests PRIVATE quire_accel test_main)

enable_testing()
set(run_on qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu)
add_test(NAME with_dot_products
  COMMAND ${run_on} cortex-a76 $<TARGET_FILE:accel_tests> --gtest_filter=-ChosenIsa.IsPortable:*portable_*)
add_test(NAME without_dot_products
  COMMAND ${run_on} cortex-a53 $<TARGET_FILE:accel_tests> --gtest_filter=-ChosenIsa.IsNeon)
