find_package(Iconv REQUIRED)
find_package(ZLIB REQUIRED)
find_library(CLD2 cld2 REQUIRED)
quire_glue_library(tasks quire_runtime Iconv::Iconv ZLIB::ZLIB ${CLD2})
# These pass over the whole vocabulary for every token.
set_source_files_properties(asr/whisper/token_rules.cpp asr/whisper/beam_search.cpp
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_UNITY_BUILD_INCLUSION ON)
