# expect: nothing has been applied
write_baseline
tofu init
