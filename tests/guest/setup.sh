#!/bin/sh
# Install QEMU, and make the guest's disk under .cache/guest: Debian 12 with systemd, cgroup v2 and Docker.
set -eu
home="$(cd "$(dirname "$0")/../.." && pwd)/.cache/guest"
recipe="$(cksum <"$0")"
if [ "$(id -u)" -ne 0 ] || [ "$(uname -m)" != x86_64 ] || ! command -v mmdebstrap >/dev/null; then
    echo "The guest's tests will skip: making its disk needs root and mmdebstrap on x86-64." >&2
    exit 0
fi
if ! command -v qemu-system-x86_64 >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -o DPkg::Lock::Timeout=300 -qq --yes --no-install-recommends qemu-system-x86 >/dev/null
fi
[ "$(cat "$home/recipe" 2>/dev/null)" != "$recipe" ] || exit 0

rm -rf "$home"
mkdir -p "$home"
packages=systemd-sysv,udev,dbus-user-session,libpam-systemd,login,procps,linux-image-cloud-amd64,tiny-initramfs
packages=$packages,python3,python3-venv,docker.io,apparmor,busybox-static,e2fsprogs
# The host's own sources, so that its mirror is used.
sources="$(grep -ls bookworm /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources || true)"
# shellcheck disable=SC2016,SC2086
mmdebstrap --quiet --variant=apt --include=$packages --dpkgopt=force-unsafe-io \
    --customize-hook='chroot "$1" useradd --create-home user' \
    bookworm "$home/root" $sources
cp "$home"/root/boot/vmlinuz-* "$home/kernel"
chroot "$home/root" mktirfs --auto-modules=no --microcode=no --include-modules=virtio_pci,virtio_blk \
    -o /initrd "$(ls "$home/root/lib/modules")"
mv "$home/root/initrd" "$home/initrd"
mkfs.ext4 -q -d "$home/root" "$home/disk" 4G
rm -rf "$home/root"
echo "$recipe" >"$home/recipe"
