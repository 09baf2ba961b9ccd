#!/bin/bash
# Runs inside the new root: makes it quick to boot under emulation, and fills /tmp/out/boot and /tmp/out/debian.
# Usage: customize.sh [EXTRA-PACKAGE...]
set -euo pipefail
mkdir -p /tmp/out/{boot,debian/pool} /tmp/debs/partial

echo "Tuning the system" >&2
kernel=$(basename /usr/lib/modules/*)
python3 - "/usr/lib/modules/$kernel" <<'PYTHON'
import lzma, pathlib, sys
for module in list(pathlib.Path(sys.argv[1]).rglob("*.ko.xz")):
    if module.parts[6] in ("net", "lib") or module.name.startswith(("virtio", "veth", "vxlan", "overlay")):
        code = lzma.decompress(module.read_bytes())
        # Emulated, checking a signature takes longer than loading the module. A trailer of 40 bytes gives its length.
        if code.endswith(b"~Module signature appended~\n"):
            code = code[: -40 - int.from_bytes(code[-32:-28], "big")]
        module.with_suffix("").write_bytes(code)
        module.unlink()
PYTHON
depmod "$kernel"
mktirfs -o /tmp/out/boot/initrd -m no -M no --include-modules=virtio_blk "$kernel"
cp "/boot/vmlinuz-$kernel" /tmp/out/boot/vmlinuz
# The emulator pays dearly for hardening, self-tests, cleared pages, fine timers and code that moves between runs.
cat >/tmp/out/boot/syslinux.cfg <<'CONFIG'
DEFAULT linux
LABEL linux
  KERNEL vmlinuz
  INITRD initrd
  APPEND root=/dev/vda2 rootfstype=ext4 rw console=ttyS0 quiet panic=5 mitigations=off nokaslr norandmaps init_on_alloc=0 randomize_kstack_offset=off audit=0 lsm=capability cryptomgr.notests nowatchdog no_timer_check tsc=reliable highres=off nohz=off preempt=none
CONFIG

# Stock images too mount a boot partition, which only udev can announce.
printf '%s\n' '/dev/vda2 / ext4 noatime 0 0' '/dev/vda1 /boot/loader vfat ro 0 0' >/etc/fstab
printf '127.0.0.1 localhost\n::1 localhost\n' >/etc/hosts
rm -f /etc/ssh/ssh_host_*
systemctl --quiet enable systemd-networkd.service
systemctl --quiet mask getty@.service serial-getty@.service getty-static.service e2scrub_reap.service \
    e2scrub_all.timer fstrim.timer dpkg-db-backup.timer systemd-pstore.service ldconfig.service \
    systemd-journal-catalog-update.service systemd-hwdb-update.service systemd-firstboot.service \
    cloud-init-hotplugd.socket
# Generators run again whenever a package brings a unit.
mkdir -p /etc/systemd/system-generators
for generator in debug getty gpt-auto hibernate-resume rc-local run ssh system-update sysv tpm2; do
    ln -s /dev/null "/etc/systemd/system-generators/systemd-$generator-generator"
done
cat >/etc/cloud/cloud.cfg.d/90-labyard.cfg <<'CONFIG'
# Never look for a metadata service.
datasource_list: [NoCloud, None]
cloud_init_modules: [bootcmd, write_files, set_hostname, update_hostname, users_groups]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts_user]
CONFIG
# On a busy host, a device or a service that is only slow would end the boot at an emergency prompt.
mkdir -p /etc/systemd/system.conf.d
printf '[Manager]\nDefaultDeviceTimeoutSec=30min\nDefaultTimeoutStartSec=30min\n' >/etc/systemd/system.conf.d/patient.conf
mkdir -p /etc/labyard
echo "${DISK_SUBSTITUTE:?}" >/etc/labyard/SUBSTITUTE

echo "Collecting the packages of the tools and the labs" >&2
apt-get -qq -o Dir::Cache::Archives=/tmp/debs -o APT::Sandbox::User=root --download-only --no-install-recommends \
    install docker.io docker-cli docker-compose docker-buildx containernetworking-plugins bash-completion \
    ansible-core nginx nginx-light jq bc sudo wget "$@"
cd /tmp/out/debian
for deb in /tmp/debs/*.deb; do
    # xz takes minutes to unpack under emulation, and zstd seconds.
    file=pool/$(dpkg-deb --field "$deb" Package).deb
    dpkg-deb --raw-extract "$deb" /tmp/package
    dpkg-deb -Zzstd -z3 --build /tmp/package "$file" >/dev/null
    rm -rf /tmp/package
    dpkg-deb --field "$file"
    printf 'Filename: %s\nSize: %s\nSHA256: %.64s\n\n' "$file" "$(stat -c %s "$file")" "$(sha256sum "$file")"
done >/tmp/trixie
: >/tmp/trixie-updates
for suite in trixie trixie-updates; do
    index=main/binary-amd64/Packages.gz
    mkdir -p "dists/$suite/${index%/*}"
    gzip <"/tmp/$suite" >"dists/$suite/$index"
    cat >"dists/$suite/Release" <<RELEASE
Codename: $suite
Date: $(date -Ru)
Architectures: amd64
Components: main
SHA256:
 $(sha256sum <"/tmp/$suite" | cut -c -64) $(stat -c %s "/tmp/$suite") ${index%.gz}
 $(sha256sum <"dists/$suite/$index" | cut -c -64) $(stat -c %s "dists/$suite/$index") $index
RELEASE
done
