name: stored
title: A stored lab
machine: {cpu: 1, images: []}
requires: [OpenTofu]
lifetime: {ttl: 1h, maxTtl: 2h, idleTimeout: 30m}
steps:
  - {id: note, title: Write a note, timeout: 30s}
translations:
  - language: fr
    note: Traduit par un modèle.
    title: Un atelier conservé
    steps: [{id: note, title: Écrire une note}]
