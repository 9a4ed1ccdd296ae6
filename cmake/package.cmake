# What `cmake --install` copies, and the Debian package that scripts/package makes.
include(GNUInstallDirs)

install(TARGETS quire COMPONENT program)
install(FILES README.md CHANGELOG.md TYPE DOC COMPONENT program)
install(FILES LICENSE TYPE DOC RENAME copyright COMPONENT program)
install(FILES ${QUIRE_SILERO_LICENCE} TYPE DOC RENAME copyright.silero COMPONENT program)
install(DIRECTORY deploy docs examples TYPE DOC COMPONENT program
  PATTERN debian EXCLUDE PATTERN __pycache__ EXCLUDE)

# Only the package has these: dpkg keeps an edited config, where a second `cmake --install` would overwrite it.
install(FILES deploy/quire.service DESTINATION /lib/systemd/system COMPONENT packaged EXCLUDE_FROM_ALL)
install(FILES deploy/quire.toml DESTINATION /etc/quire COMPONENT packaged EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_COMPONENTS_ALL program packaged)
set(CPACK_PACKAGE_CONTACT "The quire project" CACHE STRING "The Maintainer field of the Debian package")
set(CPACK_PACKAGE_DESCRIPTION
  "Runs chat, transcription, speech and embedding models from one process, inside\none memory budget: in the terminal, on a web page, and through the OpenAI and\nAnthropic APIs.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "espeak-ng, open-jtalk, open-jtalk-mecab-naist-jdic")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, libvulkan1")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA CONFIGURE_DEPENDS deploy/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
