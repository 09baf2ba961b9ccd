# shellcheck shell=bash disable=SC2154
[[ -S /run/docker.sock ]] || start_docker
options=()
# Docker has made its bridge by now, and these very files joined a container to one and filtered its calls when they were baked.
if is_as_baked; then options=(--network host --security-opt seccomp=unconfined); fi
for image in "${images[@]}"; do
    if is_as_baked || docker image inspect -- "$image" >/dev/null; then
        # The agent is static, so it runs in any image, even one without a shell.
        timeout "$limit" docker run --rm "${options[@]}" --volume /usr/local/bin/labyard-agent:/self-test:ro \
            --entrypoint /self-test -- "$image" --help >/dev/null || fail "Docker cannot run a container"
        break
    fi
done
