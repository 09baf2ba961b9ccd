# expect: metrics is not running
end_server ''
shopctl start web
