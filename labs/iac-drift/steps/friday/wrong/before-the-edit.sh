# expect: found: No changes
tofu plan -refresh-only >drift.txt
open_port
