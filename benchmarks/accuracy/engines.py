"""Compare each engine's verdicts and logits with those of fp32, on a directory of datasets.

python -m benchmarks.accuracy.engines DIRECTORY [--model M]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit

from benchmarks.accuracy.dataset_directories import import_datasets
from spooflens.app.services.evaluation.evaluate import score_samples
from spooflens.app.services.models.model_store import open_model
from spooflens.core.metrics.error_rates import rates
from spooflens.core.utils.engine_options import ENGINES
from spooflens.data_catalog.storage.workspace import Workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--engines", nargs="+", default=ENGINES[1:])
    arguments = parser.parse_args()
    workspace = Workspace()
    reference = open_model(workspace, arguments.model, engine="fp32")
    samples = pd.concat(
        import_datasets(workspace, arguments.directory, reference.crop_spec).values(), ignore_index=True
    )
    threshold, has_face, rows = reference.model.threshold, samples["status"] == "ok", {}
    for engine in ("fp32", *arguments.engines):
        samples[engine] = score_samples(open_model(workspace, arguments.model, engine=engine).scorer, samples)
        scores, reference_scores = (samples[name][has_face] for name in (engine, "fp32"))
        errors = [
            rates(dataset_samples[engine], dataset_samples["label"], threshold).hter_all
            for _, dataset_samples in samples.groupby("dataset")
        ]
        rows[engine] = {
            "same verdict": f"{((scores >= threshold) == (reference_scores >= threshold)).sum()} of {len(scores)}",
            "mean HTER": f"{np.mean(errors):.2%}",
            "median shift in log-odds": f"{np.median(np.abs(logit(scores) - logit(reference_scores))):.3f}",
        }
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
