docker ps --all --format '{{.Names}} {{.State}} {{.Image}}' >"$LABYARD_SNAPSHOT/containers"
