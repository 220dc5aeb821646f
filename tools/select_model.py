"""Model selection: trains once for each setting, and evaluates on frames that training never saw.

python -m tools.select_model ARCHIVE VALIDATION bases=16 bases=48 bases=32,regimes=1 asymmetric=1
"""

import tempfile

import pandas as pd
from absl import app, flags

import tfp_profiles
from tfp_profiles.evaluation.evaluator import Evaluator
from tfp_profiles.formats.chunks import Chunks

_STEPS = flags.DEFINE_integer("steps", None, "For every run. Default: suited to the archive's size.")


def main(argv: list[str]) -> None:
    if len(argv) < 4:
        raise app.UsageError("Give an archive, a validation file and at least one setting.")
    archive, validation, *settings = argv[1:]
    rows = {}
    for setting in settings:
        sizes: dict = {name: int(value) for name, value in (item.split("=") for item in setting.split(","))}
        with tempfile.TemporaryDirectory() as model_directory:
            config = tfp_profiles.TrainConfig(_STEPS.value, **sizes)
            outcome = tfp_profiles.train({archive: Chunks(archive)}, model_directory, config)
            evaluator = Evaluator(tfp_profiles.load(model_directory))
            for frames in Chunks(validation):
                evaluator.add_frames(validation, frames)
        tables = evaluator.build_tables()
        truth_errors = tables.get("Error against the truth, in percent", pd.DataFrame()).mean()
        held_out_errors = tables["Held-out points"]["median |log ratio|"].add_suffix(" held-out")
        rows[setting] = {
            "held-out loss": outcome.trained_loss,
            "selected": outcome.selected_model,
            **held_out_errors,
            **truth_errors,
        }
    print(pd.DataFrame.from_dict(rows, orient="index").round(4).to_string())


if __name__ == "__main__":
    app.run(main)
