"""Verify results against R. `cv_glm` and `verify` require R and rpy2; `export` and a replayed record do not."""

from pyboot_cv.r.execution import cv_glm
from pyboot_cv.r.script import export
from pyboot_cv.r.verification import verify

__all__ = ["cv_glm", "export", "verify"]
