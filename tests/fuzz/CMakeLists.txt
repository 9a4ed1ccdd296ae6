# LAYER_NAME.cpp becomes the libFuzzer program fuzz_LAYER_NAME, linked to that layer. scripts/fuzz builds and runs one.
file(GLOB sources CONFIGURE_DEPENDS *_*.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  string(REGEX MATCH "^[a-z]+" layer ${name})
  add_executable(fuzz_${name} ${source} entry.cpp)
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(fuzz_${name} PRIVATE quire_${layer} -fsanitize=fuzzer)
endforeach()
