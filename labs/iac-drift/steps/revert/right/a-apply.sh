spoil_motd
tofu plan -refresh-only >revert-drift.txt
apply
