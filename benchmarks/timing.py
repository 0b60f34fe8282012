"""Timing for the engine's benchmarks."""

import time


def least_seconds(function, budget=0.3, runs=3):
    """The shortest time of one call, over at least `runs` calls and `budget` seconds."""
    times, end = [], time.perf_counter() + budget
    while len(times) < runs or time.perf_counter() < end:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
