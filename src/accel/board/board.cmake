# Adds the board backend to quire_accel, or its stand-in. The Vulkan loader is opened at run time and is not linked.
option(QUIRE_BOARD "Build the Vulkan backend, when glslc and Vulkan's headers are there" ON)
find_program(QUIRE_GLSLC glslc)
find_path(QUIRE_VULKAN_HEADERS vulkan/vulkan_core.h)

set(board ${CMAKE_CURRENT_LIST_DIR})
if(NOT (QUIRE_BOARD AND QUIRE_GLSLC AND QUIRE_VULKAN_HEADERS))
  message(STATUS "Building without the board backend")
  target_sources(quire_accel PRIVATE ${board}/absent.cpp ${board}/sizes.cpp)
  return()
endif()

file(GLOB shaders CONFIGURE_DEPENDS ${board}/shaders/*.comp)
file(GLOB shader_parts CONFIGURE_DEPENDS ${board}/shaders/*.glsl)
foreach(shader IN LISTS shaders)
  cmake_path(GET shader STEM name)
  add_custom_command(OUTPUT ${name}.inc DEPENDS ${shader} ${shader_parts}
    COMMAND ${QUIRE_GLSLC} --target-env=vulkan1.1 -O -Werror -mfmt=num ${shader} -o ${name}.inc)
  target_sources(quire_accel PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.inc)
endforeach()

file(GLOB board_sources CONFIGURE_DEPENDS ${board}/*.cpp)
list(REMOVE_ITEM board_sources ${board}/absent.cpp)
target_sources(quire_accel PRIVATE ${board_sources})
target_include_directories(quire_accel SYSTEM PRIVATE ${QUIRE_VULKAN_HEADERS} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(quire_accel PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(quire_accel PROPERTIES QUIRE_HAS_BOARD ON)
