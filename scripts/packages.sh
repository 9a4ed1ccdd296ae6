# shellcheck shell=bash
# The packages of Debian and Ubuntu that the scripts need, and how to get the missing ones.

# shellcheck disable=SC2034  # read by the scripts that source this file
BUILD_PACKAGES=(
  ca-certificates cmake g++ ninja-build pkgconf python3-pip
  'libboost-dev (>= 1.81) | libboost1.81-dev' 'libboost-url-dev | libboost-url1.81-dev'
  'libcurl4-openssl-dev | libcurl4-gnutls-dev'
  libasound2-dev libavcodec-dev libavformat-dev libcld2-dev libcli11-dev libedit-dev libfmt-dev
  libkissfft-dev libpcre2-dev libspdlog-dev libssl-dev libswresample-dev libtomlplusplus-dev libutf8proc-dev
  libprotozero-dev libsonic-dev nlohmann-json3-dev prometheus-cpp-dev zlib1g-dev
  espeak-ng open-jtalk open-jtalk-mecab-naist-jdic
  glslc libvulkan-dev
  libjs-marked node-dompurify
)
# shellcheck disable=SC2034
TEST_PACKAGES=(
  libbenchmark-dev libgmock-dev libgtest-dev librapidcheck-dev
  curl ffmpeg flac mkvtoolnix time asterisk-core-sounds-ru-wav asterisk-moh-opsound-wav pocketsphinx-testdata
  mesa-vulkan-drivers vulkan-validationlayers
)

# is_met REQUIREMENT: whether one of its alternatives is installed, in a version that is new enough.
is_met() {
  local alternatives alternative name minimum status version
  IFS='|' read -ra alternatives <<<"$1"
  for alternative in "${alternatives[@]}"; do
    read -r name minimum <<<"${alternative//[()>=]/}"
    read -r status version < <(dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$name" 2>/dev/null) || continue
    [[ $status == installed ]] && dpkg --compare-versions "$version" ge "$minimum" && return 0
  done
  return 1
}

# install_packages REQUIREMENT...: each is written as in a package's Depends field, and apt chooses among alternatives.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt. If the build fails, install its equivalents of: $*" >&2
    return
  fi
  local requirement missing=() as_root=()
  for requirement in "$@"; do
    is_met "$requirement" || missing+=("$requirement")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  # Two versions of Boost's headers conflict, and apt would take the user's away without asking.
  if ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get satisfy -y -qq --no-install-recommends --no-remove "${missing[@]}" </dev/null >&2; then
    echo "To see why, or to let apt remove a package that is in the way: sudo apt-get satisfy ${missing[*]@Q}" >&2
    return 1
  fi
}

# install_python_packages PIP_ARGUMENT...: into build/venv, which then leads the PATH. Call it from the project's root.
install_python_packages() {
  install_packages python3 python3-venv
  [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
  build/venv/bin/pip install --quiet --disable-pip-version-check "$@"
  PATH=$PWD/build/venv/bin:$PATH
}
