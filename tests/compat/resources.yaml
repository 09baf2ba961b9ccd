# Objects as 0.1 stored them. Add to them, and change nothing. The Lab is what lab/ compiles to.
apiVersion: labyard.dev/v1
kind: Lab
metadata: {name: stored}
spec:
  title: A stored lab
  intro: "Welcome.\n"
  machine: {cpu: 1, images: []}
  requires: [OpenTofu]
  setup: "mkdir -p /root/notes\n"
  library: "need_note() { need_file /root/notes/today; }\n"
  lifetime: {ttl: 1h, maxTtl: 2h, idleTimeout: 30m}
  steps:
    - {id: note, title: Write a note, task: "Write a note.\n", hint: "Use echo.\n", check: "need_note\n", timeout: 30s}
  translations:
    - language: fr
      note: Traduit par un modèle.
      title: Un atelier conservé
      intro: "Bienvenue.\n"
      steps: [{id: note, title: Écrire une note, task: "Écrivez une note.\n"}]
---
apiVersion: labyard.dev/v1
kind: LabSession
metadata: {name: ada}
spec:
  lab: stored
  user: Ada Lovelace <ada@example.com>
  machine:
    image: registry.example.com/labs/debian:13
    cpu: 1
    memory: 1536Mi
    disk: {size: 20Gi, type: Persistent, storageClass: fast}
    egress: {mode: Internet}
    openTofu: {version: 1.9.0}
    providers: [{source: hashicorp/local, version: 2.5.3}]
    images: [alpine:3.20]
    packages: [bc]
    nodeSelector: {pool: labs}
    tolerations: [{key: labs, operator: Equal, value: only, effect: NoExecute, tolerationSeconds: 60}]
    imagePullSecret: pull
  state: Running
  ttl: 1h30m
  idleTimeout: 20m
  resets: 1
  protect: false
  drift: {policy: Report, ignore: [{kind: Service, path: spec.ports}]}
status:
  phase: Ready
  conditions:
    - {type: Ready, status: "True", reason: Ready, message: Ready., observedGeneration: 2, lastTransitionTime: "2026-12-01T09:02:00Z"}
  observedGeneration: 2
  observedResets: 1
  machine:
    image: registry.example.com/labs/debian:13
    cpu: 1
    memory: 1536Mi
    disk: {size: 20Gi, type: Persistent, storageClass: fast}
    egress: {mode: Internet}
    openTofu: {version: 1.9.0}
    providers: [{source: hashicorp/local, version: 2.5.3}]
    images: [alpine:3.20]
    packages: [bc]
  vmName: ada-533abe40fa
  serviceName: ada-533abe40fa
  start: Warm
  startedAt: "2026-12-01T09:00:00Z"
  readyAt: "2026-12-01T09:02:00Z"
  expiresAt: "2026-12-01T10:32:00Z"
  inUse: true
  readyGuest: 0b9c3a52-7f1e-4c1d-9a55-3f2e8d6b7c10
  guestsLost: 1
  stages: [{name: disk, state: Succeeded, millis: 1200, log: Mounted.}]
  inventory:
    os: Debian 13
    kernel: 6.12.0
    docker: 26.1.5
    openTofu: 1.9.0
    providers: [{source: hashicorp/local, version: 2.5.3}]
    images: [{name: "alpine:3.20", digest: "sha256:5e"}]
    substitutes: [A stand-in for alpine.]
  steps: [{id: note, passed: true, attempts: 2, passedAt: "2026-12-01T09:10:00Z", message: Passed.}]
  score: 1/1
---
apiVersion: labyard.dev/v1
kind: LabPool
metadata: {name: morning}
spec:
  lab: stored
  machine: {memory: 1Gi}
  size: 0
  windows: [{start: "2026-12-01T08:30:00Z", end: "2026-12-01T09:30:00Z", size: 30}]
status:
  wanted: 30
  spares: 30
  ready: 29
  conditions:
    - {type: Ready, status: "False", reason: Filling, message: One to go., lastTransitionTime: "2026-12-01T08:30:00Z"}
  observedGeneration: 1
---
apiVersion: labyard.dev/v1
kind: LabClass
metadata: {name: monday}
spec:
  lab: stored
  members: [{user: ada}, {user: 山田}]
  machine: {disk: {type: Ephemeral}}
  startsAt: "2026-12-01T09:00:00Z"
  endsAt: "2026-12-01T12:00:00Z"
status:
  members: 2
  ready: 2
  conditions:
    - {type: Ready, status: "True", reason: Ready, message: All are ready., lastTransitionTime: "2026-12-01T08:50:00Z"}
  observedGeneration: 1
---
apiVersion: labyard.dev/v1
kind: LabResult
metadata: {name: disputed}
spec:
  lab: stored
  user: 山田
  revision: 6
  hasEarlierPasses: true
  earlier:
    - {id: note, passed: false, attempts: 400, message: "expected: a\nfound: b"}
    - {id: taken-over, passed: false, attempts: 0, overridden: true, earnedAt: "2026-12-01T08:00:00Z"}
  attempts:
    - {id: 1a, time: "2026-12-01T09:10:00Z", step: note, verdict: NotYet, expected: a note, found: none, grader: 0a1b2c3d}
    - {id: 2b, time: "2026-12-01T09:11:00Z", step: note, verdict: CouldNotCheck, found: it timed out, grader: 0a1b2c3d}
    - {id: 3c, time: "2026-12-01T09:12:00Z", step: note, verdict: Passed, grader: 4e5f6a7b}
  overrides:
    - {time: "2026-12-01T13:00:00Z", step: note, verdict: Fail, by: instructor, reason: Copied.}
    - {time: "2026-12-01T14:00:00Z", step: note, verdict: Undo, by: instructor, reason: It was not.}
  end: {time: "2026-12-01T12:00:00Z", reason: Expired, outOf: [note], score: 1/1}
---
apiVersion: labyard.dev/v1
kind: LtiRegistration
metadata: {name: moodle}
spec:
  platform:
    issuer: https://moodle.example.edu
    clientId: abc
    deployments: ["1"]
    authUrl: https://moodle.example.edu/mod/lti/auth.php
    jwksUrl: https://moodle.example.edu/mod/lti/certs.php
    tokenUrl: https://moodle.example.edu/mod/lti/token.php
    tokenAudience: https://moodle.example.edu/token
  frameOrigins: [https://courses.example.edu]
  keyRotations: 1
