"""The objectives that several test files share."""

import json
from pathlib import Path

CASES = json.loads((Path(__file__).parents[1] / "cases" / "problems.json").read_text("utf-8"))
TEXTS = [case["problem"] for case in CASES]
UNUSUAL = [
    "sum_i w_i (x_i' b - y_i)^2 over b where X: n x p",
    "sum_i (b' x_i + c - y_i)^2 / s_i^2 over b, c where X: n x p",
    "sum_i (sum_j X_ij b_j - y_i)^2 + lam sum_j b_j^2 over b",
    "sum_i ||B' x_i + c - y_i||^2 over B, c where X: n x p, Y: n x q, c: q",
    "sum_i w_i (x_i - mu)' inv(S) (x_i - mu) over mu where X: n x p, S: spd",
    "sum_i sum_j (a_i + b_j - Y_ij)^2 + ||a||^2 over a, b",
    "sum_i sum_j W_ij (z_i - z_j)^2 + ||z - y||^2 over z",
    "sum_i ((z_i - y_i)^2 + lam (z_i - m)^2) over z, m",
    "sum_i w_i ((m x_i - y_i)^2 + lam m^2) over m",
    "sum_i ((a + b (x_i - x0) - log(y_i^2)) / s_i)^2 over a, b",
    "sum_i (m^2 x_i^2 - 2 m x_i y_i + y_i^2) over m",
    "sum_i (m (x_i - mean(x)) - y_i)^2 over m",
    "b' (sum_i w_i x_i x_i') b - 2 b' sum_i y_i x_i over b where X: n x p",
    "sum(w .* (X b - y).^2) over b",
    "mean((X B - Y).^2) over B",
    "w' (X b - y).^2 over b",
    "||X b - mean(X b) 1 - y||^2 + sum(b)^2 over b",
    "||diag(b) x - y||^2 over b",
    "||X diag(b) Z - Y||^2 over b",
    "||c M .* A - Y||^2 over c where c: scalar",
    "tr((X B - Y) inv(S) (X B - Y)') + tr(B' S2 B) over B where S: spd, S2: spd",
    "||(A + lam I) b - (y - z)||^2 over b",
]
