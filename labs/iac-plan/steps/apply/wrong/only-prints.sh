# expect: no container named iac-web
write_apply
edit apply.sh 's/docker run/echo docker run/'
./apply.sh
