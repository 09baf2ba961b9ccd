open_port
tofu plan -refresh-only >drift.txt
