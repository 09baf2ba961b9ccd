title: Idempotence and convergence
description: See what OpenTofu's state remembers and misses, compare count with for_each, and migrate with moved.
steps:
  - {id: imperative, title: Do it with a script}
  - {id: declarative, title: Declare it instead, timeout: 2m}
  - {id: remove, title: Remove carol, timeout: 2m}
  - {id: strays, title: Find what the tool cannot see, timeout: 2m}
  - {id: count, title: Addresses by position, timeout: 2m}
  - {id: for-each, title: Addresses by key, timeout: 2m}
  - {id: moved, title: Migrate without rebuilding, timeout: 2m}
  - {id: converge, title: Check for convergence, timeout: 3m}
translations:
  - language: ja
    note: この日本語訳は言語モデルが書いたものです。
    title: 冪等性と収束
    description: OpenTofu のステートが覚えるものと見落とすものを調べ、count と for_each を比べ、moved で移行します。
    steps:
      - {id: imperative, title: スクリプトで作る}
      - {id: declarative, title: 宣言で作る}
      - {id: remove, title: carol を削除する}
      - {id: strays, title: ツールに見えないものを探す}
      - {id: count, title: 位置で決まるアドレス}
      - {id: for-each, title: キーで決まるアドレス}
      - {id: moved, title: 作り直さずに移行する}
      - {id: converge, title: 収束を確かめる}
