#!/bin/bash
# Fills a filesystem mirror. It is unpacked, so `tofu init` makes a link instead of a copy.
# shellcheck source=SCRIPTDIR/../lib.sh
source /usr/local/lib/labyard/lib.sh

mirror() {
    local provider=$1 directory twin
    directory=$provider_mirror/registry.opentofu.org/$provider/linux_$architecture
    install_release "$provider" "$directory"
    chmod 755 "$directory"/terraform-provider-*

    # Configurations written for Terraform name its registry.
    twin=$provider_mirror/registry.terraform.io/$provider
    rm -rf "$twin"
    mkdir -p "$twin"
    cp -al "$directory" "$twin"
}

if ! is_as_baked; then
    make_scratch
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
