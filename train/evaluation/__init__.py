"""The paper's benchmarks, and measurements of the miniature."""
