# expect: the blog-web that holds the data
cloud delete "$(duplicate blog-web)"
cloud delete "$(duplicate blog-db)"
