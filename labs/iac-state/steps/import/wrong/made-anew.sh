# expect: it has been deleted
cd /root/iac-state/wiki
cloud delete "$(original wiki-web)"
cloud delete "$(original wiki-db)"
tofu apply -auto-approve
