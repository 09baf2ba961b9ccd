# shellcheck shell=bash disable=SC2154
# Trusts the host key and root's key of each machine that has this tool. Only public keys leave a machine.

# What each machine's keys were last time. While they stay the same, so does whatever the learner has done about them.
seen=/var/lib/labyard/ssh
fetched=/run/labyard/ssh-keys

# One line for each key, which is empty if the learner has removed it. Only an unreachable machine is a failure.
fetch_keys() {
    # shellcheck disable=SC2016
    labyard-on "$1" sh -c 'for file; do echo "$(head -n 1 "$file" 2>/dev/null)"; done' sh \
        /etc/ssh/ssh_host_ed25519_key.pub /root/.ssh/id_ed25519.pub </dev/null >$fetched || (($? != 255))
}

# trust FILE MACHINE KEY [HOSTS]: puts the key in place of that machine's last.
trust() {
    [[ $3 =~ ^ssh-[a-z0-9-]+\ [A-Za-z0-9+/=]+ ]] || return 0
    touch "$1" && sed -i -e "/ labyard:$2\$/d" -e "\$a\\" "$1" && echo "${4:+$4 }${BASH_REMATCH[0]} labyard:$2" >>"$1"
}

trust_machine() {
    local host_key root_key
    { read -r host_key && read -r root_key; } <$fetched &&
        mkdir -p $seen && install -d -m 700 /root/.ssh &&
        trust /etc/ssh/ssh_known_hosts "$1" "$host_key" "$1,$2" &&
        { [[ $1 == "$LABYARD_MACHINE" ]] || trust /root/.ssh/authorized_keys "$1" "$root_key"; } &&
        cp $fetched "$seen/$1"
}

while read -r name address its_tools; do
    [[ ,$its_tools, == *,ssh,* ]] || continue
    retry "read the SSH keys of $name" fetch_keys "$name"
    # A learner who has filled the disk must still get their machine back.
    cmp -s $fetched "$seen/$name" || trust_machine "$name" "$address" || echo "The SSH keys of $name could not be written"
done <<<"$LABYARD_MACHINES"
