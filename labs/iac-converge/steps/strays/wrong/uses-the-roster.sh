# expect: no output for another project
write_orphans
edit orphans.sh 's#^known=.*#known=$(sed "s/$/.txt/" "$2/users.txt")#'
