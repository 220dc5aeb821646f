"""The largest inputs accepted, each well above real use."""

from tfp_profiles.errors import ProfileError

MAX_CHANNELS = 4_000
MAX_GRID_POINTS = 5_000
MAX_SAMPLES = 10_000


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ProfileError(f"{count:,} {what} is over the limit of {limit:,}. Use fewer.")
