find_package(Iconv REQUIRED)
find_package(ZLIB REQUIRED)
quire_glue_library(tasks quire_batch quire_models quire_text quire_audio quire_hub Iconv::Iconv ZLIB::ZLIB)
file(GLOB asr CONFIGURE_DEPENDS asr/*.cpp)
target_sources(quire_tasks PRIVATE ${asr})
# These pass over the whole vocabulary for every token.
set_source_files_properties(sampler.cpp scores.cpp token_chooser.cpp asr/speech_rules.cpp asr/speech_search.cpp
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_UNITY_BUILD_INCLUSION ON)
