# shellcheck shell=bash
# Set-up that the scripts share. Each step does nothing if it has been done.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export DNNC_CACHE="$PWD/build/cache" POCL_CACHE_DIR="$PWD/build/cache/pocl"

# What dnnc needs, and what its bundles need on both targets.
# shellcheck disable=SC2034
build_packages=(build-essential meson pkg-config llvm libclang-dev libprotobuf-c-dev
    protobuf-c-compiler libcjson-dev libutf8proc-dev ocl-icd-opencl-dev pocl-opencl-icd)

step() {
    printf '\n== %s (at %d s)\n' "$1" "$SECONDS"
}

install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu, so these are assumed to be installed: $*" >&2
        return
    fi
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    step "Installing ${missing[*]}"
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

# Configures a build folder, new or not, with the given options.
configure() {
    local folder=$1
    shift
    if [[ -f $folder/build.ninja ]]; then
        meson setup --reconfigure "$folder" "$@" >/dev/null
    else
        meson setup "$folder" "$@"
    fi
}

build_dnnc() {
    step "Building dnnc"
    [[ -f build/build.ninja ]] || meson setup build
    meson compile -C build dnnc
}

activate_python() {
    if ! cmp -s tests/requirements.txt .venv/requirements.txt; then
        step "Making .venv"
        local python=python3
        if python3 -c 'import sys; sys.exit(sys.version_info >= (3, 11))'; then
            python=python3.11 # Ubuntu 22.04's own is too old for the pinned packages
        fi
        install_packages "$python-venv"
        "$python" -m venv .venv
        .venv/bin/python -m pip install --quiet --disable-pip-version-check \
            --requirement tests/requirements.txt
        cp tests/requirements.txt .venv/
    fi
    export PATH="$PWD/.venv/bin:$PATH"
}

# Sets $DNNC to a fresh build and activates the tests' Python, unless the caller has named a program.
ensure_dnnc() {
    [[ -z ${DNNC:-} ]] || return 0
    install_packages "${build_packages[@]}"
    activate_python
    build_dnnc
    export DNNC=$PWD/build/dnnc
}
