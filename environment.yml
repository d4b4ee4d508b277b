# For conda users. From this folder:
#   conda env create -f environment.yml && conda activate mapreduce-repro && make reproduce
name: mapreduce-repro
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - make
  - openjdk=17  # with maven, only for `make measure`
  - maven
  - pip
  - pip:
      # jupyterlab, papermill, numpy, statsmodels, scikit-learn, matplotlib, pandas, boto3, XenAPI
      # and the rest, at the versions that made figures/
      - -r requirements.lock
      - -e .
