# shellcheck shell=bash
# The Debian 12 packages that the scripts need, and how to get the missing ones.

# shellcheck disable=SC2034  # read by the scripts that source this file
BUILD_PACKAGES=(
  ca-certificates cmake g++ ninja-build pkg-config
  libasound2-dev libavcodec-dev libavformat-dev libboost1.81-dev libcli11-dev libcurl4-openssl-dev libfmt-dev
  libkissfft-dev libpcre2-dev libspdlog-dev libssl-dev libswresample-dev libtomlplusplus-dev libutf8proc-dev
  libsonic-dev nlohmann-json3-dev prometheus-cpp-dev zlib1g-dev
  espeak-ng open-jtalk open-jtalk-mecab-naist-jdic
  glslc libvulkan-dev
)
# shellcheck disable=SC2034
TEST_PACKAGES=(
  libbenchmark-dev libgmock-dev libgtest-dev librapidcheck-dev
  curl ffmpeg pocketsphinx-testdata time
  mesa-vulkan-drivers vulkan-validationlayers
)

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt. If the build fails, install its equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" \
    </dev/null >&2
}

# install_python_packages PIP_ARGUMENT...: into build/venv, which then leads the PATH. Call it from the project's root.
install_python_packages() {
  install_packages python3 python3-venv
  [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
  build/venv/bin/pip install --quiet --disable-pip-version-check "$@"
  PATH=$PWD/build/venv/bin:$PATH
}
