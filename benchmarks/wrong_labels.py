#!/usr/bin/env python3
"""Changes 5% of the labels at random, and counts how many a sweep ranks among its top 7%.

FOLDER holds class folders of JPEGs, and is only read. Other arguments go to `ferry sweep`, as in
`--config dinov2.yaml`.
"""

import argparse
import csv
import random
import subprocess
import tempfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--ferry", default=str(Path(__file__).parents[1] / "build/bin/ferry"))
    parser.add_argument("--draws", type=int, default=3, help="of the labels to change")
    args, others = parser.parse_known_args()
    files = sorted(args.folder.resolve().glob("*/*.jpg"))
    classes = sorted({file.parent.name for file in files})
    for draw in range(args.draws):
        chance = random.Random(draw)
        wrong = {
            file: chance.choice([name for name in classes if name != file.parent.name])
            for file in chance.sample(files, len(files) // 20)
        }
        with tempfile.TemporaryDirectory() as scratch:
            labels, out = Path(scratch, "labels.csv"), Path(scratch, "sweep")
            rows = [(file, wrong.get(file, file.parent.name)) for file in files]
            with labels.open("w", newline="") as table:
                csv.writer(table).writerows([("file", "label"), *rows])
            command = [args.ferry, "sweep", *others, f"data.root={labels}", "--folds=5"]
            subprocess.run([*command, f"--out={out}"], check=True, stdout=subprocess.DEVNULL)
            with (out / "wrong_labels.csv").open(encoding="utf-8-sig") as table:
                top = list(csv.DictReader(table))[: len(files) * 7 // 100]
        found = sum(Path(row["file"]) in wrong for row in top)
        print(f"{found} of {len(wrong)} changed labels are among the top {len(top)}", flush=True)


if __name__ == "__main__":
    main()
