"""Ten ships' lengths (长度) and widths (宽度), from a GBK file with one variable a row.

Writes ships.png to the current directory. The command gives the same fit and plot:

    lsq fit rows_gbk.csv "宽度 ~ 长度" --encoding gbk --corr --test-size 0.2 --plot ships.png
"""

from pathlib import Path

import derive
import numeric

SLOPE = "(mean(x .* y) - mean(x) mean(y)) / (mean(x .* x) - mean(x)^2)"

ships = numeric.read_table(Path(__file__).with_name("rows_gbk.csv"), encoding="gbk")
print(numeric.correlation(ships), end="\n\n")

verdict = derive.minimize("line").check(f"m = {SLOPE}; c = mean(y) - m mean(x)")
print(f"m = {SLOPE} is {verdict.status}.", end="\n\n")

train, test = numeric.split(ships, test_size=0.2, seed=42)
fit = derive.fit("宽度 ~ 长度", train)
# R² compares the errors with the spread of the test rows. Two similar ships can make it negative.
test_r2 = fit.score(test, test["宽度"])

print(fit.equation())
print(f"Test R² = {test_r2:.4f}")
fit.plot(test=(test, test["宽度"])).savefig("ships.png")
