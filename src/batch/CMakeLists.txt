find_package(OpenSSL REQUIRED)
quire_library(batch quire_execution OpenSSL::Crypto)
target_compile_options(quire_batch PRIVATE ${QUIRE_WITHOUT_POINTER_CHECKS})
