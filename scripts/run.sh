#!/usr/bin/env bash
# Starts the one-machine cluster and takes the example session to Ready. Usage: run.sh FOLDER_OF_BINARIES
set -euo pipefail

bin=$(cd "$1" && pwd)
PATH=$bin:$PATH

labyard local up
eval "$(labyard local env)"

# Sessions outlive `make down`, and one that has failed or ended would only show that again.
for name in alice first-lab; do
  case $(kubectl get labsession "$name" --ignore-not-found -o 'jsonpath={.status.phase}') in
    Failed | Ended) kubectl delete labsession "$name" ;;
  esac
done
kubectl apply -f manifests/examples/session.yaml -f manifests/examples/lab-session.yaml
labyard status alice --wait
echo "Waiting for the second session, which has a lab." >&2
labyard status first-lab --wait >/dev/null
link=$(labyard open first-lab --print)

cat <<END

Try next:
  eval "\$($(printf %q "$bin/labyard") local env)"
  labyard shell alice     # a root shell in the VM
  kubectl get labsessions
  make down               # stop everything

Or take the lab iac-plan in your browser:
  $link
END
