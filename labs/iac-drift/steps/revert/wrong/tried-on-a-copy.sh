# expect: has not been written since
cp -a . ../trial
cd ../trial
spoil_motd
tofu plan -refresh-only >/root/iac-drift/revert-drift.txt
