set -e
cd /root/shop
export LANG=C.UTF-8 ANSIBLE_TIMEOUT=300

# Ansible keeps its connections for a minute. One that ended during a check would be blamed on that check.
play() {
  local status=0 socket
  ansible-playbook site.yml "$@" </dev/null || status=$?
  for socket in /root/.ansible/cp/*; do
    [[ ! -S $socket ]] || ssh -q -o "ControlPath=$socket" -O exit any
  done
  return "$status"
}

# add_tasks: appends stdin to the playbook's tasks.
add_tasks() { sed 's/^./    &/' >>site.yml; }

# limit_on SERVER LIMIT
limit_on() { mkdir -p host_vars && echo "upload_limit: $2" >"host_vars/$1.yml"; }

# by_hand SERVER SCRIPT
by_hand() { labyard-on "$1" bash -ec "$2"; }

# Prints the tasks that leave only shop.conf in nginx's directory.
purge_tasks() {
  cat <<'END'

- name: List the other sites
  ansible.builtin.find:
    paths: /etc/nginx/conf.d
    excludes: shop.conf
  register: others

- name: Remove them
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: absent
  loop: "{{ others.files }}"
  notify: Reload nginx
END
}

# detector OPTIONS: writes a drift.sh that runs the playbook with them.
detector() {
  cat >drift.sh <<END
#!/bin/bash
drifted=\$(ansible-playbook site.yml $1 | awk '/ changed=[1-9]/ { print \$1 }')
[[ \$drifted ]] || exit 0
echo "\$drifted"
exit 2
END
}
