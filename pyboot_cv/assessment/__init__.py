"""Tests and diagnostics for fits of either kind."""
