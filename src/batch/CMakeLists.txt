quire_library(batch quire_execution)
