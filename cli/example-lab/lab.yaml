title: A first script
steps:
  - id: greeting
    title: Write a greeting
  - id: script
    title: Greet anyone
