"""The zoo: the networks that the benchmarks time."""
