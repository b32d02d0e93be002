# Only to read docker-compose.yml, which takes no engine.
name: paddock-compose
channels:
  - conda-forge
  - nodefaults
dependencies:
  - docker-compose
