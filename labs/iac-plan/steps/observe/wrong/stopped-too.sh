# expect: -stopped busybox:1.36
write_actual
edit actual.sh 's/docker ps/docker ps -a/'
