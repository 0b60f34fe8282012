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


def least_of_each(functions, budget=0.2, rounds=8):
    """`least_seconds` for each. They take turns, so that a slow spell hits them all."""
    turns = [[least_seconds(function, budget, 1) for function in functions] for _ in range(rounds)]
    return [min(times) for times in zip(*turns, strict=True)]
