# Optional libraries that tests/system/test_libraries.py tries on Debian 12's Python and NumPy.
name: paddock-libraries-python3.11
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - numpy=1.26
  - arch-py>=5.3
  - ta-lib>=0.4.32
