# expect: local_file.n[0] (delete)
key_by_name
# The old and the new resources share their files, so one apply could delete what it has just made.
tofu destroy -auto-approve
apply
