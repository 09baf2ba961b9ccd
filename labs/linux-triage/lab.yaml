title: Find out what broke
description: Six faults on one small server, and the tools that show each for what it is.
machine:
  tools: []
  packages: [iproute2, procps, python3]
files:
  - {from: shopctl, to: /usr/local/bin/shopctl, mode: "0755"}
  - {from: shop-total, to: /usr/local/bin/shop-total, mode: "0755"}
  - {from: shop-logger, to: /usr/local/lib/shop/shop-logger, mode: "0755"}
steps:
  - {id: method, title: A method}
  - {id: path, title: The fix that did nothing}
  - {id: script, title: The script that is not there}
  - {id: release, title: The missing release}
  - {id: port, title: The service that will not start, points: 2}
  - {id: space, title: The space that did not come back, points: 2}
  - {id: name, title: The database that moved, optional: true}
  - id: first-move
    title: Your first move
    quiz:
      choices:
        - Reboot, since that frees whatever is held
        - Delete the largest files that `du` shows, until there is room
        - Look for processes that hold deleted files open
        - Make the disk larger
      answer: [3]
      tries: 2
