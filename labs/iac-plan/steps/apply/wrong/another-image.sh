# expect: iac-cache runs busybox:1.36
write_apply
edit apply.sh 's/"$image" $command/"${image\/alpine:3.20\/busybox:1.36}" $command/'
./apply.sh
