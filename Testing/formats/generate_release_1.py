"""Write one of everything that release 7a07472 stores, from synthetic data, to the directory given as argument.

This script uses that commit's API and runs only there, with its root, `Testing` and `RadscorePredictor` on PYTHONPATH.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import SimpleITK as sitk
from RadscorePredictorLib.state import State

import radscore
from radscore.features.protocol import Protocol, load_protocol
from radscore.files.tables import read_table
from radscore.imaging.loading import load_case
from radscore.imaging.synthetic import synthetic_case
from radscore.scene import results
from radscore.scene.cohort.adding import add_scenes
from radscore.scene.request import Request
from radscore.scene.session import main_scene
from radscore.signature.formula import formula_signature
from radscore.training.recipe import load_recipe
from radscore.workflows.cohort.adding import add_contoured, add_table, remove_cases
from radscore.workflows.cohort.folder import CohortFolder, editing
from radscore.workflows.cohort.runs import past_runs, train_cohort, validate_run
from radscore.workflows.cohort.selection import Selection
from radscore.workflows.cohort.store import Contoured
from support import scenes
from support.cohorts import read_rows, shrunk, write_rows

OUTPUT = Path(sys.argv[1]).resolve()
RESOURCES = Path(radscore.__file__).parents[1] / "Resources"
SCENE_MTIME_NS = 1_700_000_000 * 10**9
MEAN, CONTRAST = "original_firstorder_Mean", "original_glcm_Contrast"
SCALERS = ("z-score", "min-max", "max-abs", "box-cox", "yeo-johnson", "quantile", "normal-scores")
# name: the recipe's steps (YAML), its model (YAML), and further keywords of `train`
MODELS = {method: (f"[{{step: scale, method: {method}}}]", "{kind: logistic, c: 2}", {}) for method in SCALERS} | {
    "svm": ("[{step: mrmr, keep: 3}]", "{kind: svm, c: 2, gamma: 0.5}", {}),
    "trees": ("[{step: extra-trees, keep: 3, trees: 5}]", "{kind: forest, trees: 3, depth: 2}", {}),
    "average": ("[{step: scale, method: z-score}]", "{kind: blend, trees: 3}", {}),
    "cox": ("[{step: scale, method: z-score}]", "{kind: regression}", {"time": "months"}),
    "clinical": ("[]", "{kind: logistic}", {"clinical": ["age", "sex"]}),
    "combat": ("[]", "{kind: logistic}", {"batch": "site"}),
}
EVERY_STEP = """version: 1
name: every-step
description: Every key of every step, none at its default
protocol: ct-slice
mr_protocol: mr
steps:
  - {step: icc, threshold: 0.6, inclusive: false, on_lower_limit: true, always_perturb: true}
  - {step: variance, at_least: 0.5}
  - {step: scale, method: min-max}
  - {step: correlation, below: 0.95, prefer: predictive}
  - {step: mrmr, keep: 40}
  - {step: lasso, folds: 3, measure: mse, rule: 1se, whole_path: true}
  - {step: gbdt, share_of_largest: 0.2, trees: 11, features_per_split: 7}
  - {step: extra-trees, keep: 9, trees: 12}
  - {step: forest-ranking, splits: 2, validation_share: 0.4, most: 6, trees: 13, depth: 2}
model: {kind: forest, trees: 14, depth: 4, balanced: false, extra: true}
with_volume: true
clinical: {univariate_p: 0.2, multivariable_p: 0.15}
validation: {hold_out: 0.25, folds: 3, repeats: 2, inner_folds: 4}
"""


def write_case(number):
    """Write synthetic case `number`, and return its row of the cohort table."""
    outcome = number % 2
    image, mask = synthetic_case(
        number, radius_mm=4.5 + number % 3 / 2, heterogeneity=1 + 2 * outcome, size=(28, 16, 8), spacing=(1.5, 1.5, 2)
    )
    row = {"case_id": f"{number:03}", "outcome": outcome, "months": 30 - 12 * outcome + number * 7 % 23}
    row |= {"age": 50 + 9 * outcome + number * 5 % 17, "sex": "FM"[outcome ^ (number % 5 == 0)]}
    row |= {"site": "AB"[number // 2 % 2]}
    for column, content in {"image": image, "mask": mask}.items():
        row[column] = f"{number}-{column}.nrrd"
        sitk.WriteImage(content, row[column], True)
    return row


def write_doubtful_cases(template):
    """Return rows whose extraction notes a wrong modality, a missing voxel size, and air in the mask."""
    image, mask = (sitk.ReadImage(template[column]) for column in ("image", "mask"))
    sitk.WriteImage(sitk.Abs(image), "not-ct.nrrd")
    sitk.WriteImage(sitk.BinaryDilate(mask, [1, 1, 0]), "air.nrrd")
    for column, content in {"image": image, "mask": mask}.items():
        sitk.WriteImage(sitk.GetImageFromArray(sitk.GetArrayFromImage(content)[4]), f"bare-{column}.nrrd")
    return [
        template | {"case_id": "wrong-modality", "image": "not-ct.nrrd"},
        template | {"case_id": "no-voxel-size", "image": "bare-image.nrrd", "mask": "bare-mask.nrrd"},
        template | {"case_id": "air", "mask": "air.nrrd"},
    ]


def score_table(table, signature):
    radscore.score_cohort(table, signature, "scores.csv", jobs=1, force=True)
    columns = ("radscore", "probability", "group")
    return {row["case_id"]: [row[column] for column in columns] for row in read_rows("scores.csv")}


def write_recipe(name, steps, model):
    path = OUTPUT / "recipes" / f"test-{name}.yaml"
    path.write_text(f"version: 1\nsteps: {steps}\nmodel: {model}\nvalidation: {{folds: 2, inner_folds: 2}}\n")
    return path


os.chdir(tempfile.mkdtemp())
for kind in ("Protocols", "Recipes"):
    shutil.copytree(RESOURCES / kind, OUTPUT / kind.lower())
signatures = OUTPUT / "signatures"
signatures.mkdir()
for name in ("nsclc-pdl1-1", "nsclc-pdl1-50", "nsclc-survival", "lung-nodule-slice"):
    shutil.copy(RESOURCES / "Signatures" / f"{name}.json", signatures)
(OUTPUT / "recipes/every-step.yaml").write_text(EVERY_STEP)
protocol = load_protocol(OUTPUT.parent / "version-1/protocol.yaml")

# Feature tables
rows = [write_case(number) for number in range(36)]
radscore.extract_cohort(write_rows("cases.csv", rows[:24]), protocol, OUTPUT / "features.csv", jobs=1)
doubtful_table = write_rows("doubtful.csv", [rows[0], *write_doubtful_cases(rows[0])])
notice_protocols = {
    modality.lower(): (Protocol(modality=modality, featureClass={"firstorder": ["Mean"]}), MEAN)
    for modality in ("CT", "MR")
} | {"lifex": (load_protocol("nsclc-pdl1"), radscore.load_signature("nsclc-pdl1-50").feature_names[0])}
for name, (variant, feature) in notice_protocols.items():
    radscore.extract_cohort(doubtful_table, variant, OUTPUT / f"notices-{name}.csv", jobs=1)
    terms = read_table(write_rows("terms.csv", [{"feature": feature, "coefficient": 0.02}]))
    content = formula_signature(terms, variant, name=name, cutoff=0.5, link="logistic").model_dump(exclude_none=True)
    content["applicability"]["tissue"] = {"below": -500, "max_share": 0.01, "advice": "Exclude aerated lung."}
    (OUTPUT / f"notices-{name}.json").write_text(json.dumps(content) + "\n")
lifex = json.loads((signatures / "nsclc-pdl1-1.json").read_text())["features"]
lifex_rows = [
    {"case_id": f"L{step}"} | {f["name"]: f["range"][0] + step / 4 * (f["range"][1] - f["range"][0]) for f in lifex}
    for step in range(5)
]
write_rows(OUTPUT / "lifex.csv", lifex_rows)

# Signatures
for name, (steps, model, keywords) in MODELS.items():
    recipe = write_recipe(name, steps, model)
    radscore.train(OUTPUT / "features.csv", "outcome", name, recipe=recipe, name=name, jobs=1, **keywords)
    shutil.copy(f"{name}/signature.json", signatures / f"{name}.json")
shutil.copy(OUTPUT / "features.csv", "bare.csv")
radscore.train("bare.csv", "outcome", "bare", recipe=OUTPUT / "recipes/test-z-score.yaml", name="no-protocol", jobs=1)
shutil.copy("bare/signature.json", signatures / "no-protocol.json")
terms = [
    {"feature": "original_shape_MeshVolume", "coefficient": 0.8, "mean": 2.5, "sd": 0.2, "transform": "log10"},
    {"feature": CONTRAST, "coefficient": -0.4, "mean": 20, "sd": 15},
]
details = {"intercept": 0.1, "cutoff": 0.0, "link": "logistic", "positive": "low"}
formula = formula_signature(read_table(write_rows("terms.csv", terms)), protocol, name="formula", **details)
formula.save(signatures / "formula.json")

# A cohort from scenes, with a corrected contour, a typed value, a training run and a validation run
cohort = OUTPUT / "cohort"
for row in rows[:2]:
    sitk.WriteImage(shrunk(sitk.ReadImage(row["mask"])), "reader.nrrd")
    masks = {"Tumour": row["mask"], "Reader B": "reader.nrrd"}
    path = scenes.save_case(OUTPUT / f"scenes/{row['case_id']}.mrb", row["image"], masks, patient=f"P{row['case_id']}")
    os.utime(path, ns=(SCENE_MTIME_NS, SCENE_MTIME_NS))
add_scenes(cohort, OUTPUT / "scenes", Selection("Tumour", readers=("Reader B",)), jobs=1)
stored_row = CohortFolder(cohort).row("P000")
case = load_case(
    cohort / stored_row["image"], sitk.BinaryDilate(sitk.ReadImage(cohort / stored_row["mask"]), [1, 0, 0])
)
add_contoured(cohort, Contoured("P000", replace(case, modality="CT"), case_id="P000"), "viewer")
add_table(cohort, write_rows("others.csv", rows[2:24]), jobs=1)
with editing(cohort) as editor:
    for case_id, row in zip(("P000", "P001"), rows, strict=False):
        for column in ("outcome", "months", "age", "sex", "site"):
            editor.set_value(case_id, column, str(row[column]))
run = train_cohort(cohort, "outcome", {"recipe": OUTPUT / "recipes/test-z-score.yaml", "protocol": protocol, "jobs": 1})
validate_run(run.signature, Path(write_rows("external.csv", rows[24:])).resolve(), {"jobs": 1})
remove_cases(cohort, [row["case_id"] for row in rows[2:24]])
for report in cohort.rglob("report.html"):  # the figures are dropped to keep the files small
    shutil.rmtree(report.with_name("figures"))
    report.write_text(re.sub(r"<img [^>]*>|<svg.*?</svg>", "", report.read_text(), flags=re.DOTALL))

# A scene with a result, its interval and the predictor's state
signature, clinical = radscore.load_signature(signatures / "clinical.json"), {"age": "61", "sex": "M"}
volume = scenes.load_scan(rows[1]["image"])
volume.SetAttribute("Radscore.Clinical.1", json.dumps(clinical))
segmentation = scenes.contour(volume, {"Other": rows[0]["mask"], "Tumour": rows[1]["mask"]})
request = Request(volume, segmentation, segmentation.GetSegmentation().GetNthSegmentID(1), signature, clinical)
list(request.snapshot())
arguments = (rows[1]["image"], rows[1]["mask"], signature)
result, interval = radscore.score(*arguments, clinical=clinical), radscore.interval(*arguments, clinical=clinical)
results.store(request, result, interval)
node = main_scene().CreateNodeByClass("vtkMRMLScriptedModuleNode")
node.SetSingletonTag("RadscorePredictor")
node.SetAttribute("ModuleName", "RadscorePredictor")
node = main_scene().AddNode(node)
state = State(SimpleNamespace(getParameterNode=lambda: node))
state.signature, state.volume, state.segmentation = signature.model_dump_json(exclude_none=True), volume, segmentation
state.segment, state.feature, state.opacity = request.segment_id, CONTRAST, "0.35"
scenes.save(OUTPUT / "predictor.mrb")

# What the release computes from these files
synthetic_ct = synthetic_case(0, radius_mm=8, size=(64, 40, 16), spacing=(1.0, 1.0, 2.0))
for name, content in zip(("image", "mask"), synthetic_ct, strict=True):
    sitk.WriteImage(content, OUTPUT / f"{name}.nrrd", True)
tables = dict.fromkeys([*MODELS, "no-protocol", "formula"], "features.csv") | {"nsclc-pdl1-1": "lifex.csv"}
recorded = {
    "scene_mtime_ns": SCENE_MTIME_NS,
    "tables": {
        name: {"table": table, "rows": score_table(OUTPUT / table, signatures / f"{name}.json")}
        for name, table in tables.items()
    },
    "notices": {n: score_table(OUTPUT / f"notices-{n}.csv", OUTPUT / f"notices-{n}.json") for n in notice_protocols},
    "images": {
        name: radscore.score(*synthetic_ct, signatures / f"{name}.json").model_dump(
            include={"radscore", "probability", "group", "features"}
        )
        for name in ("nsclc-pdl1-50", "nsclc-survival", "lung-nodule-slice", "formula", "average")
    },
    "recipes": {path.stem: load_recipe(path).model_dump(mode="json") for path in sorted(OUTPUT.glob("recipes/*"))},
    "protocols": {
        path.stem: load_protocol(path).model_dump(mode="json", exclude_none=True)
        for path in sorted(OUTPUT.glob("protocols/*"))
    },
    "cohort": score_table(cohort / "cohort.csv", signatures / "formula.json"),
    "runs": {run.name: {"headline": run.headline, "features": run.features} for run in past_runs(cohort)},
    "scene": {"radscore": result.radscore, "group": result.group, "interval": [interval.low, interval.high]},
}
(OUTPUT / "recorded.json").write_text(json.dumps(recorded) + "\n")
