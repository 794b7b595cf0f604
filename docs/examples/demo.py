"""The main job: derive ridge regression, generate its solver, and hold it against one by hand.

python demo.py [DIRECTORY]    writes ridge.tex, ridge.py and ships.png there (default: build/demo)
"""

import runpy
import sys
from pathlib import Path

import numpy as np

import derive
import numeric

LAM, TOLERANCE = 100.0, 1e-10

directory = Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo")
directory.mkdir(parents=True, exist_ok=True)

ridge = derive.minimize("ridge")
print(ridge)
(directory / "ridge.tex").write_text(ridge.latex(document=True), encoding="utf-8")
(directory / "ridge.py").write_text(ridge.code(), encoding="utf-8")

ships = numeric.read_table(Path(__file__).with_name("ships.csv"))
length, width = ships["length"], ships["width"]

# On centred data the intercept drops out of the problem, and so escapes the penalty.
solve = runpy.run_path(str(directory / "ridge.py"))["solve"]
(slope,) = solve((length - length.mean())[:, None], width - width.mean(), lam=LAM)
generated = np.array([width.mean() - slope * length.mean(), slope])

by_hand = numeric.fit_ridge({"length": length}, {"width": width}, LAM)
by_hand.plot().savefig(directory / "ships.png")
difference = np.abs(generated / by_hand.params - 1).max()

print(f"\nTen ships, width against length, with λ = {LAM:g}\n")
print(f"{'':10}{'generated':>20}{'hand-written':>20}")
for name, value in zip(by_hand.names, generated, strict=True):
    print(f"{name:10}{value:20.14f}{by_hand[name]:20.14f}")
if not difference < TOLERANCE:
    sys.exit(f"The solvers disagree: their relative difference is {difference:.1e}.")
print(f"\nThe solvers agree: their largest relative difference is {difference:.1e}.")
print(f"Wrote ridge.tex, ridge.py and ships.png to {directory}")
