#!/usr/bin/env bash
# Builds the operator's image with no daemon, and pushes it if it is given a name.
# Usage: image.sh FOLDER_OF_BINARIES LAYOUT [REGISTRY/NAME:TAG]
set -euo pipefail

bin=$1 layout=$2 image=${3:-}
version=$("$bin/labyard-operator" --version)
version=${version##* }
if [[ $image && ${image##*/} != *:* ]]; then
  image+=:$version
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
root=$work/root

install -D -t "$root/usr/bin" "$bin/labyard-operator" "$bin/labyard-agent"
for agent in "$bin"/labyard-agent-{amd64,arm64}; do
  [[ ! -f $agent ]] || install -t "$root/usr/bin" "$agent"
done
# There is no base image: the operator gets the libraries that it was linked with, and root certificates.
ldd "$bin/labyard-operator" | grep -o '/[^ ]*' | while read -r library; do
  install -D "$library" "$root$library"
done
install -D -m 644 "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$root/etc/ssl/certs/ca-certificates.crt"
install -D -m 644 "$(dirname "$0")/../LICENSE" "$root/usr/share/doc/labyard/copyright"
for notice in /usr/share/doc/{libc6,libgcc-s1,ca-certificates}/copyright; do
  [[ ! -f $notice ]] || install -D -m 644 "$notice" "$root$notice"
done
echo 'labyard:x:65532:65532::/:/sbin/nologin' >"$root/etc/passwd"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
tar --create --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 --file "$work/layer.tar" -C "$root" .

target=$work/layout:$version
umoci init --layout "$work/layout"
umoci new --image "$target"
umoci raw add-layer --image "$target" "$work/layer.tar"
umoci config --no-history --image "$target" --config.user 65532:65532 --config.entrypoint /usr/bin/labyard-operator \
  --config.label "org.opencontainers.image.version=$version"
mkdir -p "$layout"
skopeo copy --quiet "oci:$target" "oci:$layout:$version"
echo "Built $layout:$version ($(du -sh "$work/layout" | cut -f1))" >&2

if [[ -z $image ]]; then
  echo "To push it, add IMAGE=REGISTRY/NAME" >&2
  exit 0
fi
# As with Docker, a registry on loopback needs no TLS.
is_verified=true
[[ ! ${image%%/*} =~ ^(localhost|127(\.[0-9]+){3})(:[0-9]+)?$ ]] || is_verified=false
skopeo copy --quiet --dest-tls-verify="$is_verified" "oci:$target" "docker://$image"
echo "Pushed $image" >&2
