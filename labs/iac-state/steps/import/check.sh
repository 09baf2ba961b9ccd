expect_owned wiki web db
expect_settled wiki
