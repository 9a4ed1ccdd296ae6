# quire_library(NAME [library...]): the static library quire_NAME, from every source under the current folder.
# The kernels and the board are left to the accel folder, which chooses among their sources.
function(quire_library name)
  file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "^(main\\.cpp$|cpu/kernels/|board/)")
  add_library(quire_${name} STATIC ${sources})
  target_include_directories(quire_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(quire_${name} PUBLIC ${ARGN})
endfunction()

set(QUIRE_GLUE_OPTIMISATION -O1 CACHE STRING "Optimisation of the layers that do no arithmetic and are slow to compile")

# For the sanitizer presets, in code that casts no bytes to numbers. A check at every use of a pointer takes a third of
# the time to compile, and AddressSanitizer reports a read or write through a null pointer anyway.
set(QUIRE_WITHOUT_POINTER_CHECKS "$<$<CONFIG:Debug>:-fno-sanitize=null,alignment>")

# quire_glue_library(NAME [library...]): the same, for such a layer.
function(quire_glue_library name)
  quire_library(${name} ${ARGN})
  target_compile_options(quire_${name} PRIVATE ${QUIRE_GLUE_OPTIMISATION} ${QUIRE_WITHOUT_POINTER_CHECKS})
endfunction()
