title: Mend the settings
description: A page, a bonus and a quiz.
files:
  - {from: app, to: /root/app, mode: "0600"}
steps:
  - {id: read, title: Look around}
  - {id: mend, title: Mend the port, points: 3, optional: true}
  - id: ask
    title: Which ports?
    quiz: {choices: ["`80`", "`8080`", "`443`"], answer: [1, 3], tries: 2}
translations:
  - language: fr
    note: Traduit par un modèle de langage.
    description: Une page, un bonus et un quiz.
    steps:
      - {id: ask, choices: [le 80, le 8080, le 443]}
