expect_owned shop web db cache
expect_settled shop
