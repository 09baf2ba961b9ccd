# expect: found: # local_file.fw has been deleted
cp drift.txt revert-drift.txt
