# web_files.inc: one {"name", "bytes"sv} for each file of the page. Changing a file configures the build again.
set(entries "")

function(embed name path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  set(entries "${entries}{\"${name}\", \"${bytes}\"sv},\n" PARENT_SCOPE)
endfunction()

# embed_library(NAME PACKAGE FILE): a script from a Debian package, which QUIRE_NAME_JS may name instead, and its licence.
macro(embed_library name package file)
  string(TOUPPER QUIRE_${name}_JS script)
  find_file(${script} ${file} PATHS /usr/share /usr/local/share NO_CMAKE_FIND_ROOT_PATH DOC "${name}, for the web page")
  if(NOT ${script})
    message(FATAL_ERROR "The web page needs ${name}. Install ${package}, or give -D${script}=FILE.")
  endif()
  embed(libraries/${name}.js ${${script}})
  # Optional, since a script from elsewhere has none there. Each script names its licence in its first comment too.
  install(FILES /usr/share/doc/${package}/copyright TYPE DOC RENAME copyright.${name} COMPONENT program OPTIONAL)
endmacro()

include(GNUInstallDirs)
embed_library(marked libjs-marked javascript/marked/marked.umd.min.js)
embed_library(dompurify node-dompurify nodejs/dompurify/dist/purify.min.js)

file(GLOB_RECURSE page_files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.html *.css *.js *.svg)
foreach(page_file IN LISTS page_files)
  embed(${page_file} ${CMAKE_CURRENT_SOURCE_DIR}/${page_file})
endforeach()
file(CONFIGURE OUTPUT web_files.inc CONTENT "@entries@" @ONLY)

add_library(quire_web INTERFACE)
target_include_directories(quire_web INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
