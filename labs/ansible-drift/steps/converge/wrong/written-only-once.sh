# expect: to undo an edit
printf '%s\n' web1 web2 >>inventory.ini
sed -i 's/^ *mode: .*/&\n        force: false/' site.yml
play
