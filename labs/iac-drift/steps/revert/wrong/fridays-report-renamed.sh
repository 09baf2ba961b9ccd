# expect: without the attributes that your state has
sed 's/fw/motd/g' drift.txt >revert-drift.txt
