# expect: it has been deleted
cloud delete "$(original blog-web)"
cloud delete "$(original blog-db)"
