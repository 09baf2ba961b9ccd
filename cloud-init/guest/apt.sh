# shellcheck shell=bash disable=SC2154
# Installing the distribution's packages, from its archive or from the mirror. It is sourced after lib.sh.
# shellcheck source=/dev/null
source /etc/os-release

# Until the stage ends, apt uses the mirror, and leaves neither lists nor archives on the root disk.
configure_apt() {
    local components=main
    make_scratch
    mkdir -p "$scratch"/{lists,cache/archives}/partial
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 APT_CONFIG=$scratch/apt.conf
    cat >"$APT_CONFIG" <<CONFIG
Dir::State::Lists "$scratch/lists";
Dir::Cache "$scratch/cache";
Acquire::Languages "none";
Acquire::http::Timeout "$((15 * time_scale))";
DPkg::Lock::Timeout "$((120 * time_scale))";
Dpkg::Use-Pty "0";
Dpkg::Options { "--force-unsafe-io"; "--force-confold"; };
CONFIG
    [[ $apt_mirror ]] || return 0
    if [[ $ID == ubuntu ]]; then components='main universe'; fi
    {
        echo "deb $apt_mirror $VERSION_CODENAME $components"
        echo "deb $apt_mirror $VERSION_CODENAME-updates $components"
        if [[ $apt_security_mirror ]]; then echo "deb $apt_security_mirror $VERSION_CODENAME-security $components"; fi
    } >"$scratch/sources.list"
    printf 'Dir::Etc::SourceList "%s";\nDir::Etc::SourceParts "/dev/null";\n' "$scratch/sources.list" >>"$APT_CONFIG"
}

apt_install() {
    # Ending with apt's own error makes it the reported cause.
    local errors=$scratch/errors
    if apt-get -q --error-on=any update 2>"$errors" &&
        { dpkg --configure --pending || true; } &&
        apt-get -q --no-install-recommends --yes install -- "$@" 2>"$errors"; then
        return
    fi
    cat "$errors"
    grep -m 1 '^E:' "$errors"
    if grep -q -E 'Unable to locate package|no installation candidate|enough free space' "$errors"; then return 99; fi
    return 1
}

# Installs what is missing of every machine's packages, its tools' and its own. A sealed guest has no network for that.
install_packages() {
    local present package missing=() wanted=(bash ca-certificates curl git jq less nano vim python3-yaml)
    if [[ -e $sealed ]] || is_as_baked; then return; fi
    for_each_tool packages
    wanted+=("${packages[@]}")
    # The record covers names that dpkg does not list, such as virtual packages.
    touch /var/lib/labyard/packages
    present=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
    present=$'\n'$present$'\n'$(</var/lib/labyard/packages)$'\n'
    for package in "${wanted[@]}"; do
        [[ $present == *$'\n'"$package"$'\n'* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    configure_apt
    retry "install ${missing[*]}" apt_install "${missing[@]}"
    printf '%s\n' "${missing[@]}" >>/var/lib/labyard/packages
}
