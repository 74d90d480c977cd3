"""Every recipe's cross-validated AUC or C-index on data without signal. It should average 0.5.

Noise is 120 synthetic cases with 1,000 normal features. Shuffled is the endometrial table (150 x 200) or, for the
survival recipe, Lung1 (421 x 190), with the outcomes permuted. Each seed draws new data. To save time the
cross-validation is run once and with two inner folds, which set cutoffs but not scores; the model comparison keeps
its five. "Claims" counts the runs whose interval lies above 0.5, which should be 1 in 40 at most.

A run's AUC has an SD of about 0.06, so the default of 4 seeds is a rough check. Use --seeds 20 for a close one.
"""

import argparse

import numpy as np
from joblib import Parallel, delayed

from benchmarks.common import DATA, print_machine, print_table
from radscore.cohort.outcome import BinaryOutcome, SurvivalOutcome
from radscore.core.resources import list_bundled_resources
from radscore.statistics.estimate import Estimate
from radscore.tables import read_table
from radscore.training.cross_validation import cross_validate
from radscore.training.dataset import Dataset
from radscore.training.recipe import load_recipe


def create_null_dataset(shuffled: bool, survival: bool, seed: int) -> Dataset:
    random = np.random.default_rng(seed)
    if not shuffled:
        features, outcome, time = random.normal(0, 2, (120, 1000)), np.arange(120) % 2, random.exponential(size=120)
    elif survival:
        table = read_table(DATA / "lung1_survival/lung1_features_survival.csv.gz")
        features = np.column_stack([table.get_numbers(column) for column in table.columns[10:]])
        outcome, time = table.get_numbers("deadstatus.event").astype(int), table.get_numbers("Survival.time")
    else:
        table = read_table(DATA / "endometrial_msi/endometrial_msi.csv")
        features = np.column_stack([table.get_numbers(column) for column in table.columns[9:]])
        outcome = time = table.get_numbers("msi").astype(int)
    order = random.permutation(len(outcome))
    target = SurvivalOutcome(outcome, time) if survival else BinaryOutcome(outcome)
    return Dataset(features, target[order], np.arange(len(order)))


def estimate_null_metric(name: str, shuffled: bool, seed: int) -> Estimate:
    recipe = load_recipe(name)
    overrides = {"repeats": 1} if recipe.comparison else {"repeats": 1, "inner_folds": 2}
    recipe = recipe.model_copy(update={"validation": recipe.validation.model_copy(update=overrides)})
    dataset = create_null_dataset(shuffled, recipe.needs_time, seed)
    return cross_validate(recipe, dataset, seed).estimate_metric("radiomics")


def compute_row(name: str, seed_count: int) -> list[str]:
    cells = [name]
    for shuffled in (False, True):
        values, lows, _ = np.transpose(
            Parallel(n_jobs=-1)(delayed(estimate_null_metric)(name, shuffled, s) for s in range(seed_count))
        )
        cells += [
            f"{values.mean():.3f} ± {values.std(ddof=1) / np.sqrt(seed_count):.3f}",
            f"{(lows > 0.5).sum()} of {seed_count}",
        ]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("recipes", nargs="*", default=list(list_bundled_resources("recipe")))
    arguments = parser.parse_args()
    print_machine("scikit-learn")
    header = ["Recipe", "Noise, mean ± SE", "Claims", "Shuffled, mean ± SE", "Claims"]
    print_table(header, (compute_row(name, arguments.seeds) for name in arguments.recipes))


if __name__ == "__main__":
    main()
