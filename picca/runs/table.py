"""The table that closes every run."""

from typing import Any

import pandas as pd

from picca.runs.disclosure import caveat_suffix, disclosure_line
from picca.runs.labels import run_label
from picca.runs.marks import marks

METRIC_LABELS = {
    "transfer": "Transfer",
    "avg": "Avg",
    "last": "Last",
    "last_all_classes": "Last, all classes",
    "pd": "PD",
    "pd_encoders": "PD of encoders",
    "af": "AF",
    "fa": "FA",
    "one_step_drop": "One-step drop",
    "in_domain": "In-domain",
    "backward": "Backward",
    "forward": "Forward",
    **{f"{way}_r{k}": f"{way.upper()} R@{k}" for way in ("i2t", "t2i") for k in (1, 5, 10)},
}


def score_matrix(results: dict[str, Any]) -> pd.DataFrame:
    if not results["continual"]:
        return pd.DataFrame(
            [results["zero_shot"], results["matrix"][-1]], ["zero-shot", "after all"], results["tasks"], float
        )
    rows = ["zero-shot", *(f"after {task}" for task in results["tasks"])]
    return pd.DataFrame([results["zero_shot"], *results["matrix"]], rows, results["tasks"], float)


def closing_table(results: dict[str, Any]) -> str:
    known = [key for key in METRIC_LABELS if key in results["metrics"]]
    metrics = {METRIC_LABELS.get(key, key): results["metrics"][key] for key in (*known, *results["metrics"])}
    held_out = [
        f"Held out, {name}: {scores['zero_shot']:.1f} -> {scores['final']:.1f}"
        + (f", and {scores['encoders']:.1f} with the exported encoders alone" if "encoders" in scores else "")
        for name, scores in results["held_out"].items()
    ]
    matrix = score_matrix(results)
    if results["all_classes"]:
        matrix.loc["all classes"] = pd.Series(results["all_classes"])
    blocks = [
        f"{run_label(results['config'])}{caveat_suffix(results)}{marks([results])} on {results['track']}, "
        f"backbone {results['backbone']}, seed {results['seed']}",
        matrix.to_string(float_format="{:.1f}".format, na_rep=""),
        "\n".join(held_out),
        pd.DataFrame([metrics]).to_string(index=False, float_format="{:z.2f}".format, col_space=9)
        if metrics
        else "",
        disclosure_line(results),
        "\n".join(caveats(results)),
    ]
    return "\n\n".join(block for block in blocks if block)


def caveats(results: dict[str, Any]) -> list[str]:
    backbone, found = results["config"]["backbone"], []
    if backbone["pretrained"] == "random":
        found.append("The backbone's weights are random.")
    elif backbone["model"] == "picca-lite":
        found.append("The lite backbone is not CLIP.")
    if not results["continual"]:
        found.append("Not continual: all tasks were trained at once.")
    if results["config"]["track"]["score_on"] != "test":
        found.append("The scores are on validation rows.")
    if results["all_classes"]:
        found.append(
            "In Last, each set's classes compete only among themselves. `picca predict` lets all classes "
            'compete, and has the scores of "all classes".'
        )
    if leaks := [f"{count:,} of {name}" for name, count in results["leaks"].items()]:
        found.append(f"The scores are inflated by rows whose image was trained on: {', '.join(leaks)}.")
    if not any(sizes["test"] for sizes in results["split_sizes"].values()):
        found.append("There is no score, because no set has test images.")
    if not results["comparable"]:
        found.append("Not comparable with published results: see `departures` in results.json.")
    return found
