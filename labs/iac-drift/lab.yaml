title: Detect drift and decide
description: Read drift with OpenTofu before an apply wipes it, then absorb, revert or exclude it.
steps:
  - {id: baseline, title: Build the baseline, timeout: 2m}
  - {id: friday, title: A fix on Friday night, timeout: 2m}
  - {id: monday, title: What Monday would wipe, timeout: 2m}
  - {id: absorb, title: Absorb a change, timeout: 2m}
  - {id: revert, title: Revert a change, timeout: 2m}
  - {id: exclude, title: Exclude a change, timeout: 2m}
  - {id: detect, title: Write a daily detector, timeout: 3m}
translations:
  - language: ja
    note: この日本語訳は言語モデルが書いたものです。
    title: ドリフトを検出して判断する
    description: 適用で消えてしまう前に OpenTofu でドリフトを読み、取り込むか、元に戻すか、対象外にするかを選びます。
    steps:
      - {id: baseline, title: 基準となる状態を作る}
      - {id: friday, title: 金曜の夜の応急処置}
      - {id: monday, title: 月曜に消えるもの}
      - {id: absorb, title: 変更を取り込む}
      - {id: revert, title: 変更を元に戻す}
      - {id: exclude, title: 変更を対象外にする}
      - {id: detect, title: 毎日動かす検出スクリプトを書く}
