# expect: without the attributes that a plan lists
echo '  # local_file.cache will be created' >ignore.txt
