"""Train each recipe on real cohorts, write the report, and print the cross-validated AUC or C-index.

Each run checks its saved signature against the fitted pipeline to 1e-9. By default each cohort gets one recipe;
--all, which takes far longer, runs every recipe on every cohort that it suits. The LIDC cohort is one nodule from each
of 80 patients, measured by each recipe's own protocol. The sarcoma MRIs are measured by the protocol `mr`, and so are
the nodules by `ct` for the brain recipe, since neither is what those recipes' own protocols are for.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import radscore
from benchmarks.common import DATA, print_machine, print_table
from radscore.core.resources import list_bundled_resources
from radscore.tables import read_table, write_table

SITES = ("HarvardRT", "Maastro", "Radboud", "Moffitt", "M-SPORE", "MUMC")


def write_nodule_table(output_directory: Path) -> Path:
    table = read_table(DATA / "lidc_nodules/cohort_one_per_patient.csv")
    files = [column for column in table.columns if column.startswith(("image", "mask"))]
    columns = [
        table.get_ids(),
        table.get_text("malignant"),
        *([str(path or "") for path in table.get_paths(f)] for f in files),
    ]
    write_table(
        output_directory / "nodules.csv", ["case_id", "malignant", *files], list(zip(*columns, strict=True))[:80]
    )
    return output_directory / "nodules.csv"


def write_site_table(output_directory: Path) -> Path:
    tables = {site: read_table(DATA / f"nsclc_six_cohorts/{site}.csv.gz") for site in SITES}
    names = [name for name in tables["MUMC"].columns if name != "id"]
    rows = (
        [f"{site}-{row}", site, *cells]
        for site, table in tables.items()
        for row, cells in enumerate(zip(*map(table.get_text, names), strict=True))
    )
    write_table(output_directory / "sites.csv", ["case_id", "site", *names], rows)
    return output_directory / "sites.csv"


def run_cohorts(output_directory: Path, all_recipes: bool) -> Iterator[list[object]]:
    sites = {"set_column": "site", "training_sets": "HarvardRT"}
    endometrial = {"features": "Mean:", "clinical": "Age,Histology,FIGO,Stage"}
    lung1 = {"time": "Survival.time", "clinical": "age,gender,Overall.Stage"}
    cohorts = [  # name, table, outcome, the recipe that it gets by default, options
        ("Endometrial", DATA / "endometrial_msi/endometrial_msi.csv", "msi", "colorectal-msi", endometrial),
        ("I-SPY 1", DATA / "ispy1_her2/ispy1_her2.csv.gz", "her2", "gastric-her2", {"features": "T1_*"}),
        ("Lung1", DATA / "lung1_survival/lung1_features_survival.csv.gz", "deadstatus.event", "survival", lung1),
        ("Six lung cohorts", write_site_table(output_directory), "surv2yr", "nsclc-pdl1", sites),
        ("LIDC", write_nodule_table(output_directory), "malignant", "gastric-msi", {}),
        ("Sarcoma", DATA / "sarcoma_mri/cohort.csv", "lung_metastasis", "brain-met-pdl1", {"protocol": "mr"}),
    ]
    binary = [name for name in list_bundled_resources("recipe") if name != "survival"]
    for cohort, table, outcome, default_recipe, options in cohorts:
        for recipe in binary if all_recipes and default_recipe in binary else [default_recipe]:
            protocol = {"protocol": "ct"} if (cohort, recipe) == ("LIDC", "brain-met-pdl1") else {}
            start = time.perf_counter()
            run = radscore.train(
                table, outcome, output_directory / "out", recipe=recipe, force=True, **options, **protocol
            ).run
            metrics = [
                f"{run.models[model].cross_validated.value:.2f}" if model in run.models else ""
                for model in ("radiomics", "combined", "volume")
            ]
            case_counts = f"{len(run.cohort.included_rows)} of {len(run.cohort)}"
            yield [cohort, recipe, case_counts, run.funnel[-1][1], *metrics, time.perf_counter() - start]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true")
    all_recipes = parser.parse_args().all
    print_machine("scikit-learn")
    header = ["Cohort", "Recipe", "Cases", "Features", "Radiomics", "Combined", "Volume", "Seconds"]
    with tempfile.TemporaryDirectory() as output_directory:
        print_table(header, run_cohorts(Path(output_directory), all_recipes))


if __name__ == "__main__":
    main()
