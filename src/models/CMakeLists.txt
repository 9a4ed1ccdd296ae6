quire_library(models quire_accel)
file(GLOB families CONFIGURE_DEPENDS families/*.cpp)
target_sources(quire_models PRIVATE ${families})
set_source_files_properties(silero_file.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS
  "SILERO_WEIGHTS=\"${QUIRE_SILERO_WEIGHTS}\";SILERO_LICENCE=\"${QUIRE_SILERO_LICENCE}\"")
set_source_files_properties(silero.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
