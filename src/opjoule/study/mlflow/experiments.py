"""The experiments and what each holds, in the order of writing: a run links only to those above."""

MODELS, ARTIFACTS, PUBLISHED = "models", "artifacts", "published energy"
SIMULATED = "simulated "

_MEASURED = {
    "reports": "A run for each report, with its headline figures, page, figures and tables.",
    "fits": "A run for each predictor of a rig's outcome. The lowest held_out_error is the best: "
    "it is the median relative error on families that were left out of the fit.",
    "results": "A run for each model, rig and precision, reduced as in the report. Chart "
    "latency_us, or with a meter energy_uj, against macs.",
    "trials": "A run for each trial or sham, with its row of trials.csv and the static predictors "
    "of its file. An invalid trial is a failed run.",
    "calibration trials": "A run for each trial of a graph that serves only the cost model: "
    "a calibration graph, or a layer that was measured alone.",
}
DESCRIPTIONS = {
    MODELS: "A run for each trained model, with its settings, curves, test scores and data set. "
    "The model registry leads to its checkpoint and .tflite files.",
    ARTIFACTS: "A run for each .tflite file, with the file itself, its static predictors, "
    "validation counts and test scores.",
    **_MEASURED,
    **{
        SIMULATED + name: f"Simulated, and no measurement. {text}"
        for name, text in _MEASURED.items()
    },
    PUBLISHED: "Energy that others measured and published, under their protocol and not this "
    "study's. Each rig's tags say who measured it, with which runtime and at which boundary. "
    "The energies are derived from MLPerf™ submissions and are no official scores. Result not "
    "verified by MLCommons Association.",
}


def marked(experiment: str, simulated: bool) -> str:
    return SIMULATED + experiment if simulated else experiment
