# expect: nothing has been applied
write_users_tf
tofu init
