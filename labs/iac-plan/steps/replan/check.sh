expect_settled plan2.txt
