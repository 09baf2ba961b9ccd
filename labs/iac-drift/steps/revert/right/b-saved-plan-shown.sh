sed -i 's/sun 02:00/none/' out/motd.txt
tofu plan -refresh-only -out=evidence.tfplan
tofu show -no-color evidence.tfplan >revert-drift.txt
echo yes | tofu apply
