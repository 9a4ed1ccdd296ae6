find_package(OpenSSL REQUIRED)
quire_library(batch quire_execution OpenSSL::Crypto)
