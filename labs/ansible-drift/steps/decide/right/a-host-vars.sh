limit_on web2 20m
play
