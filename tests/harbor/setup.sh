#!/bin/sh
# Install Harbor and Docker Compose under .cache/harbor, for the tests in this folder.
# Afterwards, put .cache/harbor/bin on PATH.
set -eu
home="$(cd "$(dirname "$0")/../.." && pwd)/.cache/harbor"
harbor_version=0.26.0
mkdir -p "$home/bin"

from_conda_forge() {
    if ! command -v micromamba >/dev/null; then
        echo "$1 is missing. Install it, or install micromamba so that this script can." >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$home/$2" --channel conda-forge "$3" >&2
}

new_python() {
    for python in python3 python3.12 python3.13 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[2-9]*/bin/python; do
        if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    from_conda_forge "Python 3.12" python "python=3.12"
    echo "$home/python/bin/python"
}

if [ ! -x "$home/bin/docker-compose" ]; then
    from_conda_forge "Docker Compose 2" compose "docker-compose=2.*"
    ln -sf "$(find "$home/compose" -name docker-compose -type f | head -n 1)" "$home/bin/docker-compose"
fi

if [ ! -d "$(echo "$home"/venv/lib/python*/site-packages/harbor-$harbor_version.dist-info)" ]; then
    python="$(new_python)"
    "$python" -m venv --clear "$home/venv"
    "$home/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "harbor==$harbor_version"
fi
ln -sf "$home/venv/bin/harbor" "$home/bin/harbor"
