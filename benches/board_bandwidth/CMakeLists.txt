add_executable(board_bandwidth main.cpp)
target_link_libraries(board_bandwidth PRIVATE quire_accel)
target_compile_options(board_bandwidth PRIVATE -O0)
