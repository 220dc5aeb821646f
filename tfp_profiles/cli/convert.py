from absl import flags

from tfp_profiles.cli import file_flags, paths

USAGE = "FILE... --output=archive.h5"


def define(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_string("output", None, "The archive to write.", flag_values=flag_values, required=True)
    file_flags.define_read_flags(flag_values)
    file_flags.define_overwrite_flag(flag_values)


def run(flag_values: flags.FlagValues, arguments: list[str]) -> None:
    sources = paths.validate_inputs(arguments)
    output = paths.validate_output(flag_values.output, sources)
    from tfp_profiles import formats

    for note in formats.convert(
        sources, output, flag_values.overwrite, **file_flags.get_read_keywords(flag_values)
    ):
        print(note)
    print(f"Wrote {output} from {len(sources)} file{'s' * (len(sources) > 1)}")
