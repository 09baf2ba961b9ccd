# expect: found: allow 443
open_port
tofu plan -refresh-only >drift.txt
apply
