folder=$(scratch) archive=$(scratch)/backup.tar.gz name=$(unseen)
echo "$name" >"$folder/$name"

# Not run_script, which forgives the very faults of this step.
run env /usr/local/bin/shop-backup "$folder" "$archive"
((STATUS == 0)) || fail 'shop-backup to run without an error' "$(outcome)"
saved=$(tar --extract --to-stdout --file "$archive" 2>/dev/null) || saved=''
[[ $saved == "$name" ]] || fail "an archive with the folder's files" "none, after $(outcome)"
