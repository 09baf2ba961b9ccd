# expect: web2 to take uploads of up to 20 MiB
play
