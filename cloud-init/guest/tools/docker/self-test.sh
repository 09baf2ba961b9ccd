# shellcheck shell=bash disable=SC2154
[[ -S /run/docker.sock ]] || start_docker
# Docker has started and made its bridge, and these very files ran a container when they were baked.
if is_as_baked; then return; fi
for image in "${images[@]}"; do
    if docker image inspect -- "$image" >/dev/null; then
        # The agent is static, so it runs in any image, even one without a shell.
        timeout "$limit" docker run --rm --volume /usr/local/bin/labyard-agent:/self-test:ro \
            --entrypoint /self-test -- "$image" --help >/dev/null || fail "Docker cannot run a container"
        break
    fi
done
