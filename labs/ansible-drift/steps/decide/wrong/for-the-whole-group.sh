# expect: web1 to take uploads of up to 1 MiB
sed -i s/1m/20m/ group_vars/web.yml
play
