find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
quire_glue_library(hub quire_base CURL::libcurl OpenSSL::Crypto)
