pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.40)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
find_package(OpenSSL REQUIRED)
quire_library(text quire_base PkgConfig::PCRE2 PkgConfig::UTF8PROC OpenSSL::Crypto)

target_compile_options(quire_text PRIVATE ${QUIRE_WITHOUT_POINTER_CHECKS})
