find_package(Boost 1.81 REQUIRED CONFIG)
find_package(prometheus-cpp REQUIRED)
find_package(OpenSSL REQUIRED)
quire_glue_library(server quire_tasks Boost::headers prometheus-cpp::core OpenSSL::Crypto)
