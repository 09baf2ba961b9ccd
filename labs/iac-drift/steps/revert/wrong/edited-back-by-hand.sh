# expect: written by hand after the last apply
spoil_motd
tofu plan -refresh-only >revert-drift.txt
edit out/motd.txt 's/none/sun 02:00/'
