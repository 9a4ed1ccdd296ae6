# web_files.inc: one {"name", "bytes"sv} for each file of the page. Changing a file configures the build again.
file(GLOB page_files CONFIGURE_DEPENDS *.html *.css *.js *.svg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
set(entries "")
foreach(page_file IN LISTS page_files)
  cmake_path(GET page_file FILENAME name)
  file(READ ${page_file} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND entries "{\"${name}\", \"${bytes}\"sv},\n")
endforeach()
file(GENERATE OUTPUT web_files.inc CONTENT "${entries}")

add_library(quire_web INTERFACE)
target_include_directories(quire_web INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
