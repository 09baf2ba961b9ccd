#!/usr/bin/env bash
# Installs the system packages that some jobs need, if they are missing. Usage: setup.sh JOB...
set -euo pipefail

declare -A needs=(
  [build]="build-essential ca-certificates curl git"
  [vm]="qemu-utils mtools mmdebstrap debian-archive-keyring fakeroot gpg gpg-agent fdisk e2fsprogs zip unzip
    docker-registry uidmap jq"
  [unit]="bubblewrap docker-registry iproute2 iptables jq qemu-utils unzip zip"
  [test]="bubblewrap docker-registry e2fsprogs iproute2 iptables jq openssl procps qemu-utils unzip util-linux zip python3-configobj python3-jinja2
    python3-jsonpatch python3-jsonschema python3-netifaces python3-requests python3-serial python3-yaml less tmux vim"
  [browser]="fonts-dejavu-core"
  [lint]="jq shellcheck"
  [image]="skopeo umoci"
  # Debian has no package of micromamba, so this job is only checked, below.
  [conda]=""
)
case $(uname -m) in
  aarch64) platform=linux-aarch64 needs[vm]+=" qemu-system-arm qemu-efi-aarch64" ;;
  *) platform=linux-64 needs[vm]+=" qemu-system-x86 syslinux syslinux-common" ;;
esac

jobs=" $* "
asked() { [[ $jobs == *" $1 "* ]]; }
has() { command -v "$@" >/dev/null; }
is_ready=true
lacks() {
  printf '%s\n' "$@" >&2
  is_ready=false
}

# These are often installed some other way, which apt's would fight with.
has npm || needs[build]+=" nodejs npm"
python3 -c 'import ensurepip' 2>/dev/null || needs[browser]+=" python3-venv"
if asked browser && [[ -z ${CHROMIUM:-} ]] && ! has chromium chromium-browser google-chrome; then
  needs[browser]+=" chromium"
  if grep -qsx ID=ubuntu /etc/os-release; then
    lacks "Ubuntu's chromium is a snap. Install Google Chrome, or set CHROMIUM to a browser's path, and run this again."
  fi
fi
if asked browser && [[ -z ${FIREFOX:-} ]]; then
  if grep -qsx ID=ubuntu /etc/os-release; then
    # Its own firefox is a script that starts the snap, which cannot read a profile in /tmp.
    has firefox-esr || [[ -x /usr/lib/firefox/firefox ]] ||
      lacks "Ubuntu's firefox is a snap. Install Mozilla's own package, or set FIREFOX to a browser's path, and run this again."
  elif ! has firefox-esr firefox; then
    needs[browser]+=" firefox-esr"
  fi
fi

wanted=()
for job in "$@"; do
  # shellcheck disable=SC2206 # Split on purpose; package names hold no patterns.
  wanted+=(${needs[$job]?no such job})
done

has cargo || lacks "Labyard is built with Rust 1.95 or later. Install it from https://rustup.rs and run this again."
if asked conda && ! has micromamba; then
  lacks "The tests and linters take some programs from conda-forge, with micromamba. Install it and run this again:" \
    "  sudo curl -fL -o /usr/local/bin/micromamba https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform" \
    "  sudo chmod +x /usr/local/bin/micromamba"
fi
$is_ready || exit 1
if asked test && ((EUID != 0)) && grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns; then
  echo "AppArmor restricts user namespaces here, and sandboxes need them. CONTRIBUTING.md says how to allow them." >&2
fi
if ! has apt-get; then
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
