"""Quadratic objectives that together exercise every pass and route of the generator."""

from derive.semantics.catalog import CATALOGUE
from tests.derive.problems import TEXTS, UNUSUAL

WEIGHTS = [
    "(X b - y)' W (X b - y) over b",
    "(X b - y)' W (X b - y) over b where W: spd",
    "(X b + c 1 - y)' W (X b + c 1 - y) + ||b||^2 over b, c where W: psd",
    "(X b - y)' inv(S) (X b - y) over b",
    "(X b - y)' inv(W) (X b - y) over b where W: diagonal, W > 0",
    "(X b - y)' inv(K + s^2 I) (X b - y) over b where K: psd, s > 0",
    "(X b - y)' inv(Z Z' + diag(d)) (X b - y) over b where d > 0",
    "(X b - y)' (I - 1 1'/n) (X b - y) over b where X: n x p",
    "||(I - 1 1'/n) (X b - y)||^2 over b where X: n x p",
    "(X b - y)' (W + V) (X b - y) over b where W: spd, V: diagonal, V >= 0",
    "||inv(A) (X b - y)||^2 over b",
    "||X inv(A) b - y||^2 over b",
    "||A X Z b - y||^2 + ||b||^2 over b",
    "||(X b + c 1 - y) ./ s||^2 over b, c where s > 0",
    "sum_i w_i (m x_i + c - y_i)^2 over m, c",
    "sum_i (x_i' b - y_i)^2 / ||x_i||^2 over b where X: n x p",
    "sum_i exp(-(x_i - x0)^2 / 900) (a + b (x_i - x0) - y_i)^2 over a, b",
]
PENALTIES = [
    "||X b - y||^2 + lam ||b||^2 over b",
    "||X b - y||^2 - lam ||b||^2 over b where lam > 0",
    "alpha ||X b + c 1 - y||^2 + (1 - alpha) ||b||^2 over b, c",
    "||X b - y||^2 / s^2 + ||b - b0||^2 / t^2 over b where s > 0, t > 0",
    "||X b - y||^2 + lam ||b||^2 + mu ||b - b0||^2 over b where lam > 0, mu > 0",
    "||X b - y||^2 + b' D b over b where D: diagonal, D >= 0",
    "||X b - y||^2 + ||d .* b - g||^2 over b",
    "||X b - y||^2 + lam b' Q b over b where Q: psd, lam > 0",
    "||X b + c 1 - y||^2 + lam (||b||^2 + c^2) over b, c where lam > 0",
    "||X b + Z u + c 1 - y||^2 + lam ||b - b0||^2 + mu ||u||^2 over c, b, u where lam > 0, mu > 0",
    "||A x - y||^2 + ||B x - z||^2 + (x - x0)' inv(P) (x - x0) / s over x where P: spd, s > 0",
    "sum_i w_i (z_i - y_i)^2 + lam ||z||^2 over z where w > 0, lam > 0",
    "||X b + c 1 - y||^2 + ||Z b - 2 d 1 - z||^2 over b, c, d",
    "||polyvander(x, m) w - y||^2 + ||w - w0||^2 over w",
    "||polyvander(x, 2) w - y||^2 over w",
    "||X b - y||^2 + (a' b - t)^2 over b where t: scalar",
    "(a - 1)^2 + (a + b - t)^2 over a, b where a: scalar, b: scalar, t: scalar",
    "y = a + b sqrt(abs(x)) + c erf(x / 30) + d sech(x / 9) over a, b, c, d",
]
KERNELS = [
    "||K a + c 1 - y||^2 + lam a' K a over a, c where K: psd, lam > 0",
    "(K a - y)' W (K a - y) + lam a' K a over a where K: psd, W: diagonal, W > 0, lam > 0",
    "1/n ||y - K a - X b||^2 + lam (a - a0)' K (a - a0) over a, b where K: psd, y: n, lam > 0",
    "||K A - Y||^2 + lam tr(A' K A) over A where K: psd, lam > 0",
    "||S K a - y||^2 + ||T K a - z||^2 + a' K a over a where K: psd",
    "a' K K a - 2 y' K a + lam a' K a over a where K: psd",
]
MATRICES = [
    "||X B + 1 c' - Y||^2 + lam ||B||^2 over B, c where lam > 0",
    "||W X + c 1' - Y||^2 over W, c",
    "||A X B - C||^2 + lam ||X B||^2 over X where lam > 0",
    "tr((A X B - C)' W (A X B - C) V) over X where W: spd, V: spd",
    "tr((X B - Y)' W (X B - Y) V) over B where W: diagonal, V: symmetric",
    "||X B - Y||^2 over B subject to C B = D",
    "||X B - Y||^2 over B subject to B 1 = 1",
    "||B - A||^2 over B subject to tr(B) = 1",
    "||u v' - Y||^2 + lam ||u||^2 over u where lam > 0",
    "sum_i (x_i - mu)' inv(S) (x_i - mu) + (mu - m0)' inv(P) (mu - m0) over mu "
    "where X: n x p, S: spd, P: spd",
    "||a A + b B - Y||^2 over a, b where a: scalar, b: scalar",
    "||A X B - C||^2 + lam ||X||^2 over X where lam > 0",
    "tr(B' S B) - 2 tr(C' B) over B where S: spd",
    "||X B - Y||^2 + tr(G' B) over B",
]
CONSTRAINTS = [
    "||X b + c 1 - y||^2 + lam ||b||^2 over b, c subject to sum(b) = 1 where lam > 0",
    "sum_i (m x_i + c - y_i)^2 over m, c subject to m x0 + c = y0 where x0: scalar, y0: scalar",
    "||X b + Z u - y||^2 over b, u subject to A b + B u = d, sum(u) = 0",
    "||r||^2 over r, b subject to r = y - X b",
    "(b - b0)' W (b - b0) over b subject to C b = d where W: diagonal, W > 0",
    "w' S w / 2 - g mu' w over w subject to 1' w = 1 where S: spd, g: scalar",
    "x' A x + b' x over x subject to C x = d",
    "||X b - y||^2 + lam ||b||^2 + g' b over b subject to C b = d",
    "||X b - y||^2 over b subject to C b = d, 2 C b = 2 d",
    "||b||^2 over b subject to sum(b) = 1 where b: 3",
]
EXPANDED = [
    "||X b - y||^2 + g' b over b",
    "b' (X' X + lam I) b - 2 y' X b over b where lam > 0",
    "b' X' X b + 2 c 1' X b + n c^2 - 2 y' X b - 2 c 1' y over b, c where X: n x p",
    "b' X' inv(S) X b - 2 y' inv(S) X b over b where S: spd",
    "(X b - y)' (X b - z) over b",
    "||X b - y||^2 + ||Z u - z||^2 + b' M u / 100 over b, u",
    "x' A x / 2 + c a' x / 100 + 9 c^2 - c over x, c where A: spd, c: scalar",
    "a x^2 + b x over x where x: scalar, a > 0, b: scalar",
    "sum_i (m^2 x_i^2 + c^2 + 2 m c x_i - 2 m x_i y_i - 2 c y_i) over m, c",
]
OBJECTIVES = [
    *TEXTS,
    *CATALOGUE,
    *UNUSUAL,
    *WEIGHTS,
    *PENALTIES,
    *KERNELS,
    *MATRICES,
    *CONSTRAINTS,
    *EXPANDED,
]
