# expect: found: maintenance window: none
spoil_motd
tofu plan -refresh-only >revert-drift.txt
edit main.tf 's/sun 02:00/none/'
apply
