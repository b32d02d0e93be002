# What the tests, the linters and the benchmarks need on top of ../environment.yml.
name: paddock
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytest
  - pytest-xdist
  - hypothesis
  - jsonschema
  - polars
  - prometheus_client
  - cmocka
  - ruff
  - mypy
  - celery
  - rq
  - ipykernel
  - jupyter_client
  - pip
  - scikit-build-core
