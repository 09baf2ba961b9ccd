#!/usr/bin/env bash
# Packs the binaries, completions, manifests and docs into a tarball. Usage: dist.sh FOLDER_OF_BINARIES OUT
set -euo pipefail
shopt -s nullglob

mkdir -p "$2"
bin=$(realpath "$1") out=$(realpath "$2")
cd "$(dirname "$0")/.."
version=$("$bin/labyard" --version)
name=labyard-${version##* }-linux-$(uname -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
root=$work/$name

install -D -t "$root/bin" "$bin"/{labyard,labyard-operator,labyard-agent}
ln -s labyard "$root/bin/kubectl-lab"
# Where each shell looks, once the tarball is unpacked over a prefix such as /usr/local.
for completion in bash:bash-completion/completions/labyard zsh:zsh/site-functions/_labyard \
  fish:fish/vendor_completions.d/labyard.fish; do
  "$bin/labyard" completion "${completion%%:*}" | install -D -m 644 /dev/stdin "$root/share/${completion#*:}"
done
mkdir "$root/share/labyard"
cp -RL LICENSE ./*.md charts docs labs manifests monitoring "$root/share/labyard"
(cd "$root" && find bin share -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum) >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" "$root/share/labyard"

tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --file "$work/$name.tar.gz" -C "$work" "$name"
mv "$work/$name.tar.gz" "$out"
(cd "$out" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "Packed $out/$name.tar.gz" >&2
