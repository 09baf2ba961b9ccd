#!/usr/bin/env bash
# Starts the one-machine cluster and takes the example session to Ready. Usage: run.sh FOLDER_OF_BINARIES
set -euo pipefail

bin=$(cd "$1" && pwd)
PATH=$bin:$PATH

labyard local up
eval "$(labyard local env)"
kubectl apply -f manifests/examples/session.yaml
# The example outlives `make down`; one that failed or has ended would only show that again.
case $(kubectl get labsession alice -o 'jsonpath={.status.phase}') in
  Failed | Ended) kubectl replace --force -f manifests/examples/session.yaml ;;
esac
labyard status alice --wait

cat <<END

Try next:
  eval "\$($(printf %q "$bin/labyard") local env)"
  labyard shell alice              # a root shell in the VM
  labyard start iac-plan --wait    # a graded lab
  kubectl get labsessions
  make down                        # stop everything
END
