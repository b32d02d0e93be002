# Valkey has an environment of its own, because its package also installs a `redis-server`.
name: paddock-valkey
channels:
  - conda-forge
  - nodefaults
dependencies:
  - valkey-server
