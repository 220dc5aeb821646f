"""The baseline methods, and the numerical code that they share.

Each method is a module with `fit(frames, grid, settings)`, where `grid` is [frame, point]. It returns `q` and
`q_gradient` [frame, point] for each quantity `q`, and their `..._std` if it estimates uncertainty.
"""
