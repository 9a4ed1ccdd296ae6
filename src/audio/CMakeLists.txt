pkg_check_modules(FFMPEG REQUIRED IMPORTED_TARGET libavformat libavcodec libavutil libswresample)
pkg_check_modules(KISSFFT REQUIRED IMPORTED_TARGET kissfft-float)
quire_library(audio quire_base PkgConfig::FFMPEG PkgConfig::KISSFFT)
target_compile_options(quire_audio PRIVATE -O3)
