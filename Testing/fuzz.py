"""Coverage-guided fuzzing of one reader: `pip install atheris`, then `python Testing/fuzz.py signature 60`.

The second argument is in seconds. Each distinct failure is printed once; its input is saved in the working directory.
"""

import sys
import tempfile
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["radscore"]):
    from radscore.core.errors import RadscoreError
    from support.readers import READERS, get_sample_files, mutate_document

kind, seconds = sys.argv[1:3]
is_document = kind in ("signature", "protocol", "recipe")
failures = set()


def fuzz_reader(data):
    if is_document and data[:1] == b"!":  # the remaining bytes select mutations that keep the syntax valid
        choices = atheris.FuzzedDataProvider(data[1:])
        data = mutate_document(kind, lambda items: items[choices.ConsumeIntInRange(0, len(items) - 1)])
    path.write_bytes(data)
    try:
        READERS[kind](path)
    except RadscoreError:
        pass
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if (failure := (type(error), frame.filename, frame.lineno)) not in failures:
            failures.add(failure)
            Path(f"failure-{kind}-{len(failures)}").write_bytes(data)
            print(f"FAILURE {len(failures)}:", traceback.format_exc(limit=-3), file=sys.stderr)


with tempfile.TemporaryDirectory() as directory:
    path, corpus = Path(directory, "input"), Path(directory, "corpus")
    corpus.mkdir()
    mutation_seeds = [b"!" + bytes(range(start, start + 24)) for start in range(0, 200, 10)] if is_document else []
    for number, sample in enumerate(get_sample_files(kind) + mutation_seeds):
        (corpus / str(number)).write_bytes(sample)
    atheris.Setup([sys.argv[0], str(corpus), f"-max_total_time={seconds}", "-timeout=30", "-seed=1"], fuzz_reader)
    atheris.Fuzz()
