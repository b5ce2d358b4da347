# Python and pip come from conda-forge. The rest is bounded once, in pyproject.toml.
name: relay-lab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.15
  - pip
  - pip:
      - -e .[dask,onnx,test]
