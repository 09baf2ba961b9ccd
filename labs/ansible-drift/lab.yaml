title: Find and mend drift with Ansible
description: Configure two web servers from a third machine, then find what was changed by hand, and mend it in the code.
machine:
  cpu: 1
  memory: 512Mi
  disk: {size: 2Gi}
  tools: [ssh]
  packages: [nginx]
machines:
  - name: control
    machine: {cpu: 2, memory: 1Gi, packages: [ansible-core]}
  - name: web1
  - name: web2
files:
  - {from: shop, to: /root/shop}
  - {from: night-shift, to: /usr/local/bin/night-shift, mode: "0755"}
ports:
  - {machine: web1, port: 8000, title: Shop on web1}
  - {machine: web2, port: 8000, title: Shop on web2}
steps:
  - {id: converge, title: Configure both servers, timeout: 2m}
  - {id: find, title: Find the drift}
  - {id: decide, title: "Keep one change, undo the other", timeout: 2m}
  - {id: stray, title: The drift that no run shows, timeout: 2m, points: 2}
  - {id: detect, title: Write a daily detector, timeout: 4m, points: 2}
translations:
  - language: ja
    note: この日本語訳は言語モデルが書いたものです。
    title: Ansible でドリフトを見つけて直す
    description: 2 台の Web サーバーを別のマシンから構成し、手作業による変更を見つけて、コードで直します。
    ports:
      - {machine: web1, port: 8000, title: web1 のショップ}
      - {machine: web2, port: 8000, title: web2 のショップ}
    steps:
      - {id: converge, title: 2 台のサーバーを構成する}
      - {id: find, title: ドリフトを見つける}
      - {id: decide, title: 片方は残し、片方は元に戻す}
      - {id: stray, title: 実行しても見えないドリフト}
      - {id: detect, title: 毎日動かす検出スクリプトを書く}
