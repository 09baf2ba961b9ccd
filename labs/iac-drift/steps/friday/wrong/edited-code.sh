# expect: the code to be left alone
open_port
absorb_port
tofu plan -refresh-only >drift.txt
