shopctl restart logger
