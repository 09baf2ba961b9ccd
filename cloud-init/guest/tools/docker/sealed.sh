# shellcheck shell=bash disable=SC2154
# The mirror and the proxy have closed too, and a pull would wait for them.
if [[ $registry_mirror || $proxy ]] && grep -q -E '"registry-mirrors": \["|"proxies"' /etc/docker/daemon.json; then
    sed -i 's/"registry-mirrors": \[".*"\]/"registry-mirrors": []/; /"proxies"/d' /etc/docker/daemon.json
    # Docker reads its proxies only as it starts.
    action=reload
    if [[ $proxy ]]; then action=restart; fi
    if systemctl --quiet is-active docker.service; then systemctl "$action" docker.service; fi
fi
