# LAYER_NAME.cpp becomes the libFuzzer program fuzz_LAYER_NAME, linked to that layer. scripts/fuzz builds and runs one.

# The server's library would bring in the whole program.
set(server ${PROJECT_SOURCE_DIR}/src/server)
add_library(fuzzed_server STATIC ${server}/body/multipart.cpp ${server}/body/json.cpp ${server}/body/fields.cpp
  ${server}/http/http.cpp ${server}/wyoming/event.cpp)
target_link_libraries(fuzzed_server PUBLIC quire_base)

file(GLOB sources CONFIGURE_DEPENDS *_*.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  string(REGEX MATCH "^[a-z]+" layer ${name})
  add_executable(fuzz_${name} ${source} entry.cpp)
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(fuzz_${name} PRIVATE $<IF:$<STREQUAL:${layer},server>,fuzzed_server,quire_${layer}> -fsanitize=fuzzer)
endforeach()
