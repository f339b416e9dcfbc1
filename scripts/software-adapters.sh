# shellcheck shell=bash
# Installs software adapters from Debian's packages. scripts/run and scripts/test source this file.

# install_missing REASON PACKAGE...
install_missing() {
    local reason=$1 package missing=() as_root=()
    shift
    if ! command -v apt-get >/dev/null; then
        echo "$reason Install your system's equivalent of: $*" >&2
        return
    fi
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "$reason Installing ${missing[*]}." >&2
    [ "$(id -u)" -eq 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_linker() {
    command -v cc >/dev/null || install_missing "Rust needs a linker." gcc libc6-dev
}

# Keeps what the tests compile and tune out of the caches that real runs use.
use_test_caches() {
    mkdir -p target/tmp
    export MESA_SHADER_CACHE_DIR=$PWD/target/tmp/shaders VRAMCEIL_CACHE_DIR=$PWD/target/tmp/tuning
}

# Makes lavapipe, SwiftShader and llvmpipe on GL the only adapters.
# LAVAPIPE_26 may name a conda prefix that has that version too.
use_software_adapters() {
    install_missing "The tests run on Mesa's and Chromium's software drivers." \
        libvulkan1 mesa-vulkan-drivers libegl1 libegl-mesa0 libgl1-mesa-dri chromium-common
    local drivers=(/usr/share/vulkan/icd.d/lvp_icd*.json /usr/lib/chromium/vk_swiftshader_icd.json) IFS=:
    export VK_DRIVER_FILES="${drivers[*]}" EGL_PLATFORM=surfaceless LIBGL_ALWAYS_SOFTWARE=1
    # Mesa complains without it, and lavapipe 26 keeps its buffers in a file there.
    export XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-/tmp}
    if [ -n "${LAVAPIPE_26:-}" ]; then
        VK_DRIVER_FILES+=":$(echo "$LAVAPIPE_26"/share/vulkan/icd.d/lvp_icd*.json)"
        # It needs newer libraries than Debian's, which the other drivers would otherwise load first.
        export LD_LIBRARY_PATH=$LAVAPIPE_26/lib
    fi
}
