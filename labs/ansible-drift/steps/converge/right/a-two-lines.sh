printf '%s\n' web1 web2 >>inventory.ini
play
