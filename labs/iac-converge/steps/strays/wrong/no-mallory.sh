# expect: the file /root/iac-conv/decl/mallory.txt
write_orphans
rm decl/mallory.txt
