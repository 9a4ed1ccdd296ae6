find_package(tomlplusplus REQUIRED)
find_path(CLI11_INCLUDE_DIR CLI/App.hpp REQUIRED)
pkg_check_modules(LIBEDIT REQUIRED IMPORTED_TARGET libedit)
quire_glue_library(cli quire_server quire_diagnostics tomlplusplus::tomlplusplus PkgConfig::LIBEDIT)
target_include_directories(quire_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_compile_definitions(quire_cli PRIVATE QUIRE_VERSION="${PROJECT_VERSION}")
# Slow to compile and run once, so it is built apart and not optimised.
set_source_files_properties(options/command_line.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(quire main.cpp)
target_link_libraries(quire PRIVATE quire_cli)
include(${PROJECT_SOURCE_DIR}/cmake/shell_files.cmake)
