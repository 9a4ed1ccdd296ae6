# Silero's weights, which the program embeds. A build without a network names a folder that has them already.
set(QUIRE_SILERO_FOLDER ${PROJECT_SOURCE_DIR}/build/silero CACHE PATH "What scripts/fetch-silero fills")
set(QUIRE_SILERO_WEIGHTS ${QUIRE_SILERO_FOLDER}/silero_vad_16k.safetensors)
set(QUIRE_SILERO_LICENCE ${QUIRE_SILERO_FOLDER}/LICENSE)

if(NOT EXISTS ${QUIRE_SILERO_WEIGHTS})
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/fetch-silero ${QUIRE_SILERO_FOLDER} COMMAND_ERROR_IS_FATAL ANY)
endif()
file(SHA256 ${QUIRE_SILERO_WEIGHTS} silero_hash)
if(NOT silero_hash STREQUAL "64cf7fecff23d5f1c4053940a94290b21959efae78b32b6e535f69758591797d")
  message(FATAL_ERROR "${QUIRE_SILERO_WEIGHTS} is damaged or of another version. Delete it, and build again.")
endif()
