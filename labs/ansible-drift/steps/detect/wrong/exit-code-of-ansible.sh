# expect: found: exit code 0 and no output
echo 'ansible-playbook --check site.yml >/dev/null' >drift.sh
