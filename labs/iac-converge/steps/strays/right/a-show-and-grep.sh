write_orphans
./orphans.sh "$PWD/decl" "$PWD" >orphans.txt
