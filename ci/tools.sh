# Installs what .ci/run needs into ULPWISE_TOOLS, once, and says where it is.
# shellcheck shell=bash
tools=${ULPWISE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/ulpwise-ci}
python=$tools/python/bin/python
nvrtc=$tools/nvrtc-13/nvidia/cu13/lib/libnvrtc.so.13

install_tools() {
    [ -x "$python" ] || python3 -m venv "$tools/python"
    "$python" -m pip install --quiet --disable-pip-version-check -r ci/python-requirements.txt
    [ -e "$nvrtc" ] || "$python" -m pip install --quiet --target "$tools/nvrtc-13" 'nvidia-cuda-nvrtc==13.0.*'
}
