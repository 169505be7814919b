#!/usr/bin/env bash
# Installs Debian 12 with containerd and a kernel into a folder, as the base of the guest's disk.
# Usage: build-root.sh DIR
set -euo pipefail
packages=(systemd-sysv udev dbus kmod iproute2 iptables conntrack openssh-server containerd runc
  containernetworking-plugins python3-grpcio busybox-static tpm2-tools initramfs-tools linux-image-cloud-amd64)
rm -rf "$1.part"
mkdir -p "$1.part/etc/initramfs-tools/conf.d" "$1.part/usr/share/initramfs-tools/modules.d"
printf 'MODULES=list\nCOMPRESS=gzip\n' >"$1.part/etc/initramfs-tools/conf.d/small"
printf '%s\n' virtio_pci virtio_blk ext4 crc32c_generic >"$1.part/usr/share/initramfs-tools/modules.d/disk"
# What debootstrap mounts stays in a namespace of its own.
unshare --mount debootstrap --variant=minbase --include="$(IFS=, && echo "${packages[*]}")" bookworm "$1.part"
rm -r "$1.part"/var/cache/apt
mv "$1.part" "$1"
