#!/usr/bin/env bash
# Installs the system packages that some jobs need, if they are missing. Usage: setup.sh JOB...
set -euo pipefail

declare -A needs=(
  [build]="build-essential ca-certificates curl git"
  [vm]="qemu-utils mtools mmdebstrap debian-archive-keyring fakeroot gpg gpg-agent fdisk e2fsprogs syslinux
    syslinux-common zip unzip docker-registry uidmap jq"
  [test]="bubblewrap chromium fonts-dejavu-core docker-registry e2fsprogs jq qemu-utils unzip util-linux zip python3-configobj python3-jinja2
    python3-jsonpatch python3-jsonschema python3-netifaces python3-requests python3-serial python3-yaml"
  [lint]="jq shellcheck"
  [image]="skopeo umoci"
)
# These are often installed some other way, which apt's would fight with.
needs[web]=" "
command -v npm >/dev/null || needs[web]+=" nodejs npm"
python3 -c 'import ensurepip' 2>/dev/null || needs[web]+=" python3-venv"
case $(uname -m) in
  aarch64) needs[vm]="${needs[vm]//syslinux /} qemu-system-arm qemu-efi-aarch64" ;;
  *) needs[vm]+=" qemu-system-x86" ;;
esac

wanted=()
for job in "$@"; do
  # shellcheck disable=SC2206 # Split on purpose; package names hold no patterns.
  wanted+=(${needs[$job]:?no such job})
done

if ! command -v cargo >/dev/null; then
  echo "Labyard is built with Rust 1.95 or later. Install it from https://rustup.rs and run this again." >&2
  exit 1
fi
if ! command -v apt-get >/dev/null; then
  echo "This system has no apt. If a program is missing below, install the equivalents of: ${wanted[*]}" >&2
  exit 0
fi

missing() {
  local package
  for package in "${wanted[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || echo "$package"
  done
}

sudo=()
((EUID == 0)) || sudo=(sudo)
is_updated=false
# Twice, because installing one package can make apt remove another.
for _ in 1 2; do
  mapfile -t packages < <(missing)
  ((${#packages[@]})) || exit 0
  echo "Installing ${packages[*]}" >&2
  $is_updated || "${sudo[@]}" apt-get update -qq
  is_updated=true
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
  # Labyard runs a registry of its own on loopback; Debian's package starts one on every address.
  if [[ " ${packages[*]} " == *" docker-registry "* && -d /run/systemd/system ]]; then
    "${sudo[@]}" systemctl disable --now docker-registry
  fi
done
