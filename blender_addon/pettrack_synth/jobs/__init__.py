"""Generation jobs: options, planning, the worker pool, scheduling and SLURM."""
