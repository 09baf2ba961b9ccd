# expect: found: maintenance window: none
spoil_motd
tofu plan -refresh-only >revert-drift.txt
