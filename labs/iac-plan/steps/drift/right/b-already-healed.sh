docker container rm --force iac-cache
./actual.sh >seen.json
./plan.sh desired.json seen.json | tee drift.txt
./apply.sh
