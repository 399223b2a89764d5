# R, the packages that pyboot_cv is compared with, and the Python that talks to them.
# pip installs rpy2 afterwards, since its build needs R on PATH.
name: pyboot-cv-r
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - r-base=4.5
  - r-boot
  - r-class
  - r-gam=1.22
  - r-ggplot2
  - r-glmnet=5.0
  - r-islr2
  - r-jsonlite
  - r-leaps
  - r-mass
  - r-pls=2.9
  - r-statmod
