---
apiVersion: v1
binaryData:
  data: >-
    H4sIAAAAAAAA/+3RMQ6DMAwF0D9zCm7ADzhJlx4mA6q6gEXC/auWDaljwoDf8i0vtvSTKmojyej9L0me85gjp2kUF459ECF89c8A7Lmkre9xU0l1yHMp7+WVa934FhxE/vfvzv07jtGBaGC/d/+6buX5YHf1H8YYY9DUB41I1YEACgAA
immutable: true
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: labyard
    labyard.dev/blob: "true"
  name: labyard-blob-fb6a183a3dae9e45aa6e9a9ef478239d850789498aae22c3ddacbc3bf6a70079
---
apiVersion: v1
binaryData:
  data: >-
    PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciIHdpZHRoPSI5IiBoZWlnaHQ9IjkiPjxyZWN0IHdpZHRoPSI5IiBoZWlnaHQ9IjkiLz48L3N2Zz4K
immutable: true
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: labyard
    labyard.dev/blob: "true"
  name: labyard-blob-653a2835b7a57fe2de41d1f98063a085f9c0e23c8140bea06691eecce6f52ef9
---
apiVersion: labyard.dev/v1
kind: Lab
metadata:
  name: lab-with-assets
spec:
  assets:
    digest: fb6a183a3dae9e45aa6e9a9ef478239d850789498aae22c3ddacbc3bf6a70079
    parts:
    - labyard-blob-fb6a183a3dae9e45aa6e9a9ef478239d850789498aae22c3ddacbc3bf6a70079
    size: 132
  description: A page, a bonus and a quiz.
  files:
  - from: app
    mode: "0600"
    to: /root/app
  finish: |
    Well done.
  images:
  - blob:
      digest: 653a2835b7a57fe2de41d1f98063a085f9c0e23c8140bea06691eecce6f52ef9
      parts:
      - labyard-blob-653a2835b7a57fe2de41d1f98063a085f9c0e23c8140bea06691eecce6f52ef9
      size: 96
    path: steps/read/box.svg
  shell: |
    cd /root/app || return
  steps:
  - id: read
    task: |
      ![A box](box.svg)
    title: Look around
  - id: mend
    optional: true
    points: 3
    setup: |
      echo port=0 >/root/app/settings
    task: |
      Set the port to 80 again.
    title: Mend the port
    verify: |
      #!/bin/sh
      grep -qx port=80 /root/app/settings
  - id: ask
    quiz:
      answer:
      - 1
      - 3
      choices:
      - "`80`"
      - "`8080`"
      - "`443`"
      tries: 2
    task: |
      Which ports need root?
    title: Which ports?
  title: Mend the settings
  translations:
  - description: Une page, un bonus et un quiz.
    finish: |
      Bravo.
    language: fr
    note: Traduit par un modèle de langage.
    steps:
    - choices:
      - le 80
      - le 8080
      - le 443
      id: ask
