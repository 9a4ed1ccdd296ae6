find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
quire_glue_library(execution quire_base)
target_include_directories(quire_execution SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
