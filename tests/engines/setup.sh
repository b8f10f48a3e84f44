#!/bin/sh
# Install Podman, and Docker's buildx plugin under .cache/buildx. Without them, their tests skip.
set -eu
home="$(cd "$(dirname "$0")/../.." && pwd)/.cache/buildx"

if [ ! -x "$home/bin/docker-buildx" ] && command -v micromamba >/dev/null; then
    # A later release may refuse the old API of the tests' engine.
    micromamba create --quiet --yes --prefix "$home" --channel conda-forge "docker-buildx=0.34"
fi

if ! command -v podman >/dev/null && [ "$(id -u)" -eq 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends podman >/dev/null
fi
