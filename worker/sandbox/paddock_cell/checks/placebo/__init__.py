"""The placebo check: rerun a job on prices that cannot be predicted (docs/placebo.md)."""
