end_server 8000
shopctl start web
