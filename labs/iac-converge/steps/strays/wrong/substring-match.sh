# expect: just these strays
write_orphans
edit orphans.sh 's/-vxF/-vF/'
