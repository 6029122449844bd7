"""Benchmarks of cellwarp beside its peers. Start them with bench/run."""
