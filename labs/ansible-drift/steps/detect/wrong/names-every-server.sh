# expect: just the name of that server
detector --check
sed -i 's/^echo .*/echo web1; echo web2/' drift.sh
