# expect: starts with "stray" and names
write_converge
edit converge.sh 's/echo stray $strays/echo stray/'
