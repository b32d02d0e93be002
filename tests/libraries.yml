# The optional libraries that tests/system/test_libraries.py tries in real cells. They have an environment of
# their own, so that no other test finds them. scripts/test adds Python. The lower bounds keep the solver quick.
name: paddock-libraries
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pandas>=3
  - pyarrow-core>=20
  - scipy>=1.15
  - scikit-learn>=1.6
  - matplotlib-base>=3.10
  - charset-normalizer
  - msgpack-python
  - redis-py
  - clarabel>=0.11
  - cvxpy-base>=1.8
  - mplfinance
  - numba>=0.67
  - plotly>=6
  - polars>=1.30
  - py-xgboost-cpu>=2.1
  - python-duckdb>=1.4
  - ta
