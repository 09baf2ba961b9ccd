# expect: added, changed or removed: drift.tfplan
write_detect
edit detect.sh 's/$(mktemp)/drift.tfplan/; /trap/d'
