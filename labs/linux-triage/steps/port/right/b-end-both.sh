end_server ''
shopctl start metrics
shopctl start web
