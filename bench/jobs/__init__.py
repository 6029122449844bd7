"""One module for each job. Each has `run(bench: Bench) -> Iterator[Comparison]`."""
