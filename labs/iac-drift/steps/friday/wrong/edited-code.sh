# expect: found: ["allow 443","allow 8443"]
open_port
absorb_port
tofu plan -refresh-only >drift.txt
