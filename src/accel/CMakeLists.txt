# Each instruction set's source is compiled alone, with its own flags; the rest of the program assumes none of them.
add_library(quire_kernels OBJECT cpu/kernels/portable.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(quire_kernels PRIVATE cpu/kernels/avx2.cpp cpu/kernels/avx512.cpp cpu/kernels/amx.cpp)
  set_source_files_properties(cpu/kernels/avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  # g++ 12 takes the undefined operand of its own AVX-512 intrinsics for an uninitialised variable.
  set_source_files_properties(cpu/kernels/avx512.cpp cpu/kernels/amx.cpp PROPERTIES COMPILE_OPTIONS
    "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vnni;-mfma;-Wno-uninitialized;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")
  # It replaces a few of the kernels in the headers that it shares.
  set_property(SOURCE cpu/kernels/amx.cpp APPEND PROPERTY COMPILE_OPTIONS -Wno-unused-function)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(quire_kernels PRIVATE cpu/kernels/neon.cpp)
  set_source_files_properties(cpu/kernels/neon.cpp PROPERTIES COMPILE_OPTIONS "-march=armv8.2-a+dotprod")
endif()
set_target_properties(quire_kernels PROPERTIES UNITY_BUILD OFF)
target_include_directories(quire_kernels PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(quire_kernels PRIVATE -O2 $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
# For the sanitizer presets. These checks would be repeated for every sum of every unrolled tile.
target_compile_options(quire_kernels PRIVATE
  "$<$<CONFIG:Debug>:-O1;-fno-sanitize=null,alignment,pointer-overflow,object-size;-fno-sanitize-address-use-after-scope>")

quire_library(accel quire_execution)
target_sources(quire_accel PRIVATE $<TARGET_OBJECTS:quire_kernels>)
include(board/board.cmake)
