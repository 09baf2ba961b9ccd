#!/bin/bash
# Installs OpenTofu, and points it at /etc/labyard/tofurc in every environment.
# shellcheck source=SCRIPTDIR/../../lib.sh
source /usr/local/lib/labyard/lib.sh

if is_as_baked && [[ ! -e $tofu_home/.sha256 ]]; then
    echo "OpenTofu $tofu_version is baked in"
    exit
fi
make_scratch
install_release opentofu "$tofu_home"
chmod 755 "$tofu_home/tofu"

# Providers talk to OpenTofu over a private socket; making certificates for it can take half of a plan's time.
cat >/etc/labyard/environment <<'ENVIRONMENT'
TF_CLI_CONFIG_FILE=/etc/labyard/tofurc
TF_DISABLE_PLUGIN_TLS=1
ENVIRONMENT
mkdir -p /etc/profile.d
sed 's/^/export /' /etc/labyard/environment >/etc/profile.d/labyard.sh

# The command sets the same defaults itself, for cron, systemd units and `env -i`.
{
    echo '#!/bin/sh'
    # shellcheck disable=SC2016
    sed -E 's/^([^=]*)=(.*)/export \1="${\1-\2}"/' /etc/labyard/environment
    # The providers' stage lists the hashes that older guests wrote to lock files, and how to correct each.
    cat <<'MEND'
case $1 in -chdir=*) lock=${1#-chdir=}/.terraform.lock.hcl ;; *) lock=.terraform.lock.hcl ;; esac
if [ -f "$lock" ] && grep -qsFf /etc/labyard/old-hashes -- "$lock"; then sed -i -f /etc/labyard/old-hashes.sed -- "$lock"; fi
MEND
    echo "exec $tofu_home/tofu \"\$@\""
} >/usr/local/bin/.tofu
chmod 755 /usr/local/bin/.tofu
mv /usr/local/bin/.tofu /usr/local/bin/tofu
# Without PATH, programs are looked for only in /bin and /usr/bin.
[[ -e /usr/bin/tofu ]] || ln -s /usr/local/bin/tofu /usr/bin/tofu
echo "OpenTofu $tofu_version is installed"
