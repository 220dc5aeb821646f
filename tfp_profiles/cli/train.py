import dataclasses
import os

from absl import flags

from tfp_profiles.cli import file_flags, paths
from tfp_profiles.cli.process_setup import retain_freed_memory
from tfp_profiles.training.config import OBJECTIVES, STRATEGIES, TrainConfig

USAGE = "ARCHIVE... --output=models/lhd [--init=MODEL]"


def define(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "output", None, "The next version goes below this directory.", flag_values=flag_values, required=True
    )
    flags.DEFINE_string(
        "init", None, "A model to fine-tune. Default: a bundled one.", flag_values=flag_values
    )
    flags.DEFINE_integer("steps", None, "Default: suited to the archive's size.", flag_values=flag_values)
    flags.DEFINE_integer("seed", TrainConfig.seed, "Of the batches and the samples.", flag_values=flag_values)
    flags.DEFINE_integer(
        "batch",
        TrainConfig.batch,
        "Frames per device in a step. Default: 16 on a CPU, 128 on an accelerator.",
        flag_values=flag_values,
    )
    flags.DEFINE_float("learning_rate", TrainConfig.learning_rate, "At its peak.", flag_values=flag_values)
    flags.DEFINE_enum(
        "strategy", TrainConfig.strategy, STRATEGIES, "Where to train.", flag_values=flag_values
    )
    flags.DEFINE_integer("bases", None, "Learned basis functions.", flag_values=flag_values)
    flags.DEFINE_integer("regimes", None, "Components of the prior's mixture.", flag_values=flag_values)
    flags.DEFINE_integer(
        "width", None, "Units in the encoder's layers. A change reinitializes it.", flag_values=flag_values
    )
    flags.DEFINE_bool("asymmetric", None, "Learn a skewness for the noise.", flag_values=flag_values)
    flags.DEFINE_string(
        "quantity", None, "The ion quantity to train on, if the archive has several.", flag_values=flag_values
    )
    flags.DEFINE_enum(
        "objective",
        TrainConfig.objective,
        OBJECTIVES,
        "elbo is the paper's training.",
        flag_values=flag_values,
    )
    flags.DEFINE_float(
        "label_weight", TrainConfig.label_weight, "Of the pseudo-labels' loss.", flag_values=flag_values
    )
    flags.DEFINE_float(
        "held_out_weight",
        TrainConfig.held_out_weight,
        "Of the held-out points' loss.",
        flag_values=flag_values,
    )
    file_flags.define_read_flags(flag_values)


def run(flag_values: flags.FlagValues, arguments: list[str]) -> None:
    sources = paths.validate_inputs(arguments)
    output = paths.validate_output(flag_values.output, sources, is_directory=True)
    config = TrainConfig(
        **{field.name: getattr(flag_values, field.name) for field in dataclasses.fields(TrainConfig)}
    )
    from tfp_profiles.formats.chunks import Chunks
    from tfp_profiles.saved_model import manifest

    init = manifest.find_model_directory(flag_values.init) if flag_values.init else None
    files = {str(path): Chunks(path, **file_flags.get_read_keywords(flag_values)) for path in sources}
    # Faster on the CPU, but TensorFlow turns it on by itself only for some processors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    retain_freed_memory()
    from tfp_profiles.training.train import train

    print(train(files, output, config, init))
