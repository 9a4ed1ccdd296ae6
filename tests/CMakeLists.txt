find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# One program per layer, from the folder of the same name.
add_custom_target(unit_tests)
foreach(layer IN LISTS QUIRE_LAYERS)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_tests ${sources})
    target_include_directories(${layer}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_link_libraries(${layer}_tests PRIVATE quire_${layer} GTest::gmock GTest::gtest_main rapidcheck)
    target_compile_options(${layer}_tests PRIVATE -O0)
    add_dependencies(unit_tests ${layer}_tests)
    add_test(NAME ${layer} COMMAND ${layer}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${layer} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 900)
  endif()
endforeach()

target_link_libraries(models_tests PRIVATE quire_audio)

get_target_property(has_board quire_accel QUIRE_HAS_BOARD)
if(has_board)
  target_compile_definitions(accel_tests PRIVATE QUIRE_HAS_BOARD)
  # The end-to-end tests put this before the real Vulkan loader, to break the device.
  find_library(QUIRE_VULKAN_LOADER vulkan REQUIRED)
  add_library(faulty_vulkan MODULE support/faulty_vulkan.cpp)
  target_compile_definitions(faulty_vulkan PRIVATE REAL_VULKAN="${QUIRE_VULKAN_LOADER}")
  target_link_libraries(faulty_vulkan PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(faulty_vulkan PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/faulty_vulkan)
endif()

if(QUIRE_FUZZ)
  add_subdirectory(fuzz)
endif()
