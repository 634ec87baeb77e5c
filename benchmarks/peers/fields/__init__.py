"""Krylith with no options beside the best peer, across application fields. `benchmarks/run fields` starts it."""
