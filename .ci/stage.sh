# shellcheck shell=bash
# How every stage starts.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

# configure PRESET: in silence, unless it has a warning or an error.
configure() {
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
  cmake --preset "$1" >/dev/null
}

# build FOLDER [TARGET...]
build() {
  ninja -C "$1" -j "$(nproc)" "${@:2}"
}
