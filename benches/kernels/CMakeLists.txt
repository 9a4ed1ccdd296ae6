find_package(benchmark REQUIRED)

add_executable(kernel_benches cases.cpp main.cpp peaks.cpp)
target_link_libraries(kernel_benches PRIVATE quire_accel benchmark::benchmark)
target_compile_options(kernel_benches PRIVATE -O1)
