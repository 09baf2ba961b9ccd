# expect: found: No changes
spoil_motd
apply
tofu plan -refresh-only >revert-drift.txt
