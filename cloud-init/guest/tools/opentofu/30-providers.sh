#!/bin/bash
# Fills a filesystem mirror. It is unpacked, so `tofu init` makes a link instead of a copy.
# shellcheck source=SCRIPTDIR/../../lib.sh
source /usr/local/lib/labyard/lib.sh

# Reads sha256sum's lines for a package's files, and prints the hash that a lock file has for it.
package_hash() {
    local sum
    sum=$(sort -k 2 | sha256sum)
    sum=${sum%% *}
    echo "h1:$(printf %s "${sum^^}" | basenc --decode --base16 | base64)"
}

# Older guests kept a file .sha256 in the package, and so wrote lock files with a hash that no other machine has.
note_old_hash() {
    local files record old
    files=$(cd "$2" && find . -type f -printf '%P\0' | xargs -0 sha256sum --)
    record=$(checksum_of "$1" | sha256sum)
    old=$(package_hash <<<"$files"$'\n'"${record%% *}  .sha256")
    echo "$old" >>/etc/labyard/old-hashes
    echo "s|$old|$(package_hash <<<"$files")|" >>/etc/labyard/old-hashes.sed
}

mirror() {
    local provider=$1 directory twin
    directory=$provider_mirror/registry.opentofu.org/$provider/linux_$architecture
    install_release "$provider" "$directory"
    chmod 755 "$directory"/terraform-provider-*
    note_old_hash "$provider" "$directory"

    # Configurations written for Terraform name its registry.
    twin=$provider_mirror/registry.terraform.io/$provider
    rm -rf "$twin"
    mkdir -p "$twin"
    cp -al "$directory" "$twin"
}

if ! is_as_baked || [[ ! -e /etc/labyard/old-hashes ]]; then
    make_scratch
    : >/etc/labyard/old-hashes
    : >/etc/labyard/old-hashes.sed
    mkdir -p "$provider_mirror"
    for provider in "${providers[@]}"; do mirror "$provider"; done
fi
mirrored=''
for provider in "${providers[@]}"; do
    mirrored+="\"registry.opentofu.org/${provider%/*}\", \"registry.terraform.io/${provider%/*}\", "
    echo "$provider is mirrored"
done

# With no `direct` block, any other provider is refused without a look at the network.
direct=''
if ((${#nameservers[@]})); then direct="direct { exclude = [$mirrored] }"; fi
cat >/etc/labyard/tofurc <<TOFURC
provider_installation {
  filesystem_mirror { path = "$provider_mirror" }
  $direct
}
TOFURC
