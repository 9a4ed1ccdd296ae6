find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
quire_library(base fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json Threads::Threads)
