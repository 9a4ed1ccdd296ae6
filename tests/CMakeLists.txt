find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
add_subdirectory(support)

# One program per layer, from the folder of the same name.
add_custom_target(unit_tests)
foreach(layer IN LISTS QUIRE_LAYERS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_tests ${sources})
    target_include_directories(${layer}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_link_libraries(${layer}_tests PRIVATE quire_${layer} test_main rapidcheck)
    target_compile_options(${layer}_tests PRIVATE -O0 ${QUIRE_WITHOUT_POINTER_CHECKS})
    add_dependencies(unit_tests ${layer}_tests)
    # In halves, or one core would idle while the software Vulkan device compiles accel's shaders on the other.
    foreach(half 0 1)
      add_test(NAME ${layer}_${half} COMMAND ${layer}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
      set_tests_properties(${layer}_${half} PROPERTIES TIMEOUT 900
        ENVIRONMENT "RC_PARAMS=seed=1;GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${half}")
    endforeach()
  endif()
endforeach()

target_link_libraries(models_tests PRIVATE quire_audio)

add_executable(skipping_tests support/skipping_tests.cpp)
target_link_libraries(skipping_tests PRIVATE test_main)
add_dependencies(unit_tests skipping_tests)
foreach(skip Listed Unlisted DISABLED_ByName)
  add_test(NAME skip_${skip} COMMAND skipping_tests --gtest_filter=Skip.Listed:Skip.${skip})
endforeach()
set_tests_properties(skip_Unlisted skip_DISABLED_ByName PROPERTIES WILL_FAIL ON)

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
