write_index local.names
apply
printf 'bob\n\nalice' >users.txt
echo >>users.txt
cd /
/root/iac-conv/imperative.sh /root/iac-conv/users.txt /root/iac-conv/imp
tofu -chdir=/root/iac-conv plan -out=remove.tfplan
tofu -chdir=/root/iac-conv apply remove.tfplan
