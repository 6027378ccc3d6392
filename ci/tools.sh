# Installs what .ci/run needs into ULPWISE_TOOLS, once, and says where it is.
# shellcheck shell=bash
tools=${ULPWISE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/ulpwise-ci}
python=$tools/python/bin/python
nvcc=$tools/nvcc-13/nvidia/cu13/bin/nvcc

install_tools() {
    local pip=("$python" -m pip install --quiet --disable-pip-version-check)
    [ -x "$python" ] || python3 -m venv "$tools/python"
    "${pip[@]}" -r ci/python-requirements.txt
    [ -x "$nvcc" ] || "${pip[@]}" --target "$tools/nvcc-13" nvidia-{cuda-{nvcc,runtime,crt,cccl},nvvm}'==13.0.*'
    if ! command -v "${CHROMIUM:-chromium}" >/dev/null; then
        local root=()
        [ "$(id -u)" = 0 ] || root=(sudo)
        "${root[@]}" apt-get update -qq
        "${root[@]}" apt-get install -qq --yes --no-install-recommends chromium fonts-liberation
    fi
}
