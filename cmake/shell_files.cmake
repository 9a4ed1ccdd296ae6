# The manual page and the shells' completions. The program prints them once it is linked, so they cannot go stale.
# Include this in the folder that makes the program.
include(GNUInstallDirs)

# A program for another processor cannot run here, and one with a sanitizer is never installed.
if((CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR) OR CMAKE_CXX_FLAGS MATCHES -fsanitize)
  return()
endif()

set(shell_files ${PROJECT_BINARY_DIR}/shell)
file(MAKE_DIRECTORY ${shell_files})
# The builder's own config is nothing to the build.
set(run_quire ${CMAKE_COMMAND} -E env --unset=QUIRE_CONFIG ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:quire>)
add_custom_command(TARGET quire POST_BUILD
  COMMAND ${run_quire} completion bash > quire.bash
  COMMAND ${run_quire} completion zsh > _quire
  COMMAND ${run_quire} completion fish > quire.fish
  COMMAND ${run_quire} manual > quire.1
  COMMAND gzip --best --no-name --force quire.1
  WORKING_DIRECTORY ${shell_files}
  VERBATIM)

set(data ${CMAKE_INSTALL_DATADIR})
install(FILES ${shell_files}/quire.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT program)
install(FILES ${shell_files}/quire.bash DESTINATION ${data}/bash-completion/completions RENAME quire COMPONENT program)
install(FILES ${shell_files}/quire.fish DESTINATION ${data}/fish/vendor_completions.d COMPONENT program)
# Debian's zsh looks in the first under /usr/local, and in the second under /usr.
install(FILES ${shell_files}/_quire DESTINATION ${data}/zsh/site-functions COMPONENT unpackaged)
install(FILES ${shell_files}/_quire DESTINATION ${data}/zsh/vendor-completions COMPONENT packaged EXCLUDE_FROM_ALL)
