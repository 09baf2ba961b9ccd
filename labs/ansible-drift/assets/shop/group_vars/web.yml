upload_limit: 1m
