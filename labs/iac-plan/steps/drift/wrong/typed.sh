# expect: iac-cache still exists
echo '+ create iac-cache' >drift.txt
