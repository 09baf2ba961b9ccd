# expect: logger is not running
shopctl stop logger
