expect_settled plan3.txt
