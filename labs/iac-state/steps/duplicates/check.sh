expect_owned blog web db
expect_settled blog
