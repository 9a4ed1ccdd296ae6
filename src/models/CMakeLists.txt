quire_library(models quire_accel)
file(GLOB families CONFIGURE_DEPENDS families/*.cpp)
target_sources(quire_models PRIVATE ${families})
