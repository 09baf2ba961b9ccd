title: Build a plan from scratch
description: Build the declare, observe, compare and apply loop from small scripts, against a real Docker engine.
requires: [Docker]
steps:
  - {id: declare, title: Declare what should run}
  - {id: parse, title: Parse the declaration}
  - {id: observe, title: Observe what does run, timeout: 2m}
  - {id: compare, title: Compare the two, timeout: 2m}
  - {id: apply, title: Apply the plan, timeout: 3m}
  - {id: replan, title: Plan again}
  - {id: drift, title: Cause drift}
  - {id: heal, title: Heal it}
translations:
  - language: ja
    note: この日本語訳は言語モデルが書いたものです。
    title: プランを一から作る
    description: 宣言、観測、比較、適用のループを小さなスクリプトで作り、本物の Docker エンジンに対して動かします。
    steps:
      - {id: declare, title: 動かしたいものを宣言する}
      - {id: parse, title: 宣言を解析する}
      - {id: observe, title: 実際に動いているものを調べる}
      - {id: compare, title: 2 つを比べる}
      - {id: apply, title: プランを適用する}
      - {id: replan, title: もう一度プランを作る}
      - {id: drift, title: ドリフトを起こす}
      - {id: heal, title: ドリフトを直す}
