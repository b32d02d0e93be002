# What paddock needs to build and to run jobs. The C compiler is the host's.
name: paddock
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - libpython-static
  - numpy
  - pandas>=3
  - pyarrow
  - scipy
  - statsmodels
  - scikit-learn
  - matplotlib-base
  - jinja2
  - tabulate
  - openpyxl
  - xlrd
  - pytables
  - charset-normalizer
  - msgpack-python
  - redis-py
  - mcp>=1.28,<2
  - redis-server
  - libhiredis
  - msgpack-c
  - libseccomp
  - openssl
  - libmicrohttpd
  - jansson
  - cmake
  - ninja
  - pkg-config
