#!/bin/bash
# Builds, in the current folder, all that an offline guest takes from Debian:
#   disk.raw   Debian 13 with cloud-init and without Docker, as a stock cloud image is
#   debian/    a signed archive of the packages that the stages install
#   layers/    the stand-in images' layers
# It needs no root and mounts nothing. Usage: build.sh ARCHIVE [EXTRA-PACKAGE...]
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin
archive=$1
shift

# What stock images have, their SSH server and resolver included, and the tools that are slow to install emulated.
base=systemd-sysv,systemd-resolved,udev,dbus,kmod,linux-image-cloud-amd64,tiny-initramfs,cloud-init,netplan.io
base+=,openssh-server,e2fsprogs,iproute2,iputils-ping,procps,ca-certificates,curl,git,vim,nano,less

# shellcheck disable=SC2016
mmdebstrap --variant=apt --architectures=amd64 --include="$base" --aptopt='Acquire::Retries "3"' \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/vim/*/lang/*' \
    --customize-hook='copy-in customize.sh stand-ins.sh /tmp' \
    --customize-hook="chroot \"\$1\" bash /tmp/customize.sh $*" \
    --customize-hook='chroot "$1" bash /tmp/stand-ins.sh' \
    --customize-hook='copy-out /tmp/out/debian /tmp/out/layers /tmp/out/boot .' \
    trixie root.tar "$archive"

echo "Signing the archive"
# The key is thrown away. Its folder is outside this one because a socket's path must be short.
GNUPGHOME=$(mktemp -d)
export GNUPGHOME
trap 'gpgconf --kill all; rm -rf "$GNUPGHOME"' EXIT
gpg --quiet --batch --passphrase '' --quick-generate-key 'Labyard offline mirror' ed25519 sign never
gpg --armor --export >labyard.asc
for suite in debian/dists/*; do
    gpg --quiet --batch --digest-algo SHA256 --clearsign --output "$suite/InRelease" "$suite/Release"
done

echo "Writing the disk"
truncate --size=3G disk.raw
printf 'start=1MiB, size=31MiB, type=e, bootable\nstart=32MiB, type=83\n' | sfdisk --quiet disk.raw
dd if="${SYSLINUX_MBR:?}" of=disk.raw bs=440 count=1 conv=notrunc status=none
mformat -i disk.raw@@1M -T $((31 * 2048)) -h 64 -s 32 -H 2048 ::
mcopy -i disk.raw@@1M boot/* ::
syslinux --offset $((1 << 20)) --install disk.raw
# shellcheck disable=SC2016
fakeroot bash -euc '
    mkdir root
    tar -C root --numeric-owner --exclude="./dev/*" -xpf root.tar
    install -m 644 labyard.asc root/etc/apt/trusted.gpg.d/
    ln -sf ../run/systemd/resolve/stub-resolv.conf root/etc/resolv.conf
    echo localhost >root/etc/hostname
    mke2fs -q -F -t ext4 -d root -E offset=$((32 << 20)),nodiscard,lazy_itable_init=0 disk.raw $((3072 - 32))M'
rm -rf root root.tar boot labyard.asc
