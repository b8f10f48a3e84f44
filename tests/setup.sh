#!/bin/sh
# Install the programs that tests run on, where they are missing. Without them, those tests skip.
set -eu
missing=""
for pair in dockerd:docker.io mmdebstrap:mmdebstrap busybox:busybox-static ip:iproute2 git:git \
    slirp4netns:slirp4netns chromium:chromium dot:graphviz mkfs.ext4:e2fsprogs bwrap:bubblewrap \
    pg_ctlcluster:postgresql redis-server:redis-server firefox-esr:firefox-esr \
    node:nodejs npm:npm make:make cc:gcc tmux:tmux curl:curl sqlite3:sqlite3 perl:perl; do
    PATH="$PATH:/usr/sbin:/sbin" command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
# These two bring no program of their own.
[ -e /usr/include/stdio.h ] || missing="$missing libc6-dev"
python3 -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
[ -n "$missing" ] || exit 0
if [ "$(id -u)" -ne 0 ] || ! command -v apt-get >/dev/null; then
    echo "Some tests will skip. To run them, install:$missing" >&2
    exit 0
fi
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing >/dev/null
