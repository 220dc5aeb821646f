from absl import flags

from tfp_profiles.cli import file_flags, paths

USAGE = "--output=archive.h5 [--frames=N] [--seed=N]"


def define(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_string("output", None, "The archive to write.", flag_values=flag_values, required=True)
    flags.DEFINE_integer("frames", 1000, "How many frames.", lower_bound=1, flag_values=flag_values)
    flags.DEFINE_integer(
        "seed", 0, "Another seed gives other plasmas and campaigns.", lower_bound=0, flag_values=flag_values
    )
    flags.DEFINE_integer("channels", 140, "How many channels.", lower_bound=1, flag_values=flag_values)
    flags.DEFINE_integer(
        "shot_length", 50, "Frames in a shot.", lower_bound=1, upper_bound=10_000, flag_values=flag_values
    )
    coordinates = ["reff", "rho_tor", "rho_pol", "major_radius", "height"]
    flags.DEFINE_enum("coordinate", "reff", coordinates, "Of the positions.", flag_values=flag_values)
    flags.DEFINE_bool("tokamak", False, "Give steep pedestals, sawteeth and ELMs.", flag_values=flag_values)
    file_flags.define_overwrite_flag(flag_values)


def run(flag_values: flags.FlagValues, arguments: list[str]) -> None:
    paths.reject_arguments(arguments)
    output = paths.validate_output(flag_values.output, kind="archive", overwrite=flag_values.overwrite)
    from tfp_profiles.formats import write_archive
    from tfp_profiles.progress import track_progress
    from tfp_profiles.simulation.machine import Machine
    from tfp_profiles.simulation.shots import simulate_campaigns

    machine = Machine(
        tokamak=flag_values.tokamak, coordinate=flag_values.coordinate, channel_count=flag_values.channels
    )
    write_archive(
        output,
        track_progress(
            simulate_campaigns(flag_values.frames, flag_values.seed, machine, flag_values.shot_length),
            total=flag_values.frames,
        ),
    )
    print(f"Wrote {flag_values.frames:,} simulated frames to {output}")
