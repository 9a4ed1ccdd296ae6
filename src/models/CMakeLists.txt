quire_library(models quire_accel)
set_source_files_properties(vad/silero_file.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS
  "SILERO_WEIGHTS=\"${QUIRE_SILERO_WEIGHTS}\";SILERO_LICENCE=\"${QUIRE_SILERO_LICENCE}\"")
set_source_files_properties(vad/silero.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
