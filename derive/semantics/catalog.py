"""Standard problems by name. Each entry is source text, derived by the general rules."""

CATALOGUE: frozendict[str, tuple[str, str]] = frozendict(
    {
        "mean": ("The mean", "sum_i (c - y_i)^2 over c given y"),
        "line": ("A straight line", "sum_i (m x_i + c - y_i)^2 over m, c given x, y"),
        "line-through-origin": ("A proportion", "sum_i (y_i - m x_i)^2 over m given x, y"),
        "weighted-line": (
            "A line with weights",
            "sum_i w_i (m x_i + c - y_i)^2 over m, c given x, y, w where w > 0",
        ),
        "ridge-line": (
            "A line with a penalised slope",
            "sum_i (m x_i + c - y_i)^2 + lam m^2 over m, c given x, y, lam where lam > 0",
        ),
        "parabola": ("A parabola", "sum_i (a x_i^2 + b x_i + c - y_i)^2 over a, b, c given x, y"),
        "harmonic": (
            "A sine and a cosine",
            "sum_i (a sin(t_i) + b cos(t_i) - y_i)^2 over a, b given t, y",
        ),
        "ols": ("Ordinary least squares", "||X b - y||^2 over b given X, y"),
        "ols-intercept": (
            "Least squares with an intercept",
            "||X b + c 1 - y||^2 over b, c given X, y",
        ),
        "ridge": (
            "Ridge regression",
            "||X b - y||^2 + lam ||b||^2 over b given X, y, lam where lam > 0",
        ),
        "ridge-mean-loss": (
            "Ridge on the mean squared error",
            "1/(2 n) ||X b - y||^2 + lam/2 ||b||^2 over b given X, y, lam where X: n x p, lam > 0",
        ),
        "ridge-intercept": (
            "Ridge with a free intercept",
            "||X b + c 1 - y||^2 + lam ||b||^2 over b, c given X, y, lam where lam > 0",
        ),
        "ridge-polynomial": (
            "A penalised polynomial",
            "||polyvander(x, m) w - y||^2 + lam ||w||^2 over w given x, y, m, lam where lam >= 0",
        ),
        "tikhonov": (
            "Tikhonov regularisation",
            "||X b - y||^2 + lam ||L (b - b0)||^2 over b given X, y, lam, L, b0 where lam > 0",
        ),
        "weighted": (
            "Weighted least squares",
            "(X b - y)' W (X b - y) over b given X, y, W where W: diagonal, W > 0",
        ),
        "chi-square": (
            "Known standard deviations",
            "||(X b - y) ./ s||^2 over b given X, y, s where s > 0",
        ),
        "gls": (
            "Generalised least squares",
            "(y - X b)' inv(S) (y - X b) over b given X, y, S where S: spd",
        ),
        "kalman-update": (
            "The Kalman filter's update",
            "(z - H x)' R^-1 (z - H x) + (x - x0)' P^-1 (x - x0) over x given H, z, R, x0, P "
            "where R: spd, P: spd",
        ),
        "multi-output-ridge": (
            "Ridge with several responses",
            "||X B - Y||_F^2 + lam ||B||_F^2 over B given X, Y, lam where lam > 0",
        ),
        "mixed-model": (
            "Fixed and random effects",
            "||y - X b - Z u||^2 + lam ||u||^2 over b, u given X, Z, y, lam where lam > 0",
        ),
        "constrained": (
            "Least squares under constraints",
            "||X b - y||^2 over b given X, y, C, d subject to C b = d",
        ),
        "minimum-norm": ("The shortest solution", "||b||^2 over b given C, d subject to C b = d"),
        "minimum-variance": (
            "The minimum-variance portfolio",
            "w' S w over w given S subject to 1' w = 1 where S: spd",
        ),
        "kernel-ridge": (
            "Kernel ridge regression",
            "||K a - y||^2 + lam a' K a over a given K, y, lam where K: psd, lam > 0",
        ),
        "smoother": (
            "Whittaker's smoother",
            "||z - y||^2 + lam ||D z||^2 over z given y, D, lam where lam > 0",
        ),
        "two-sided": ("A matrix between two others", "||A X B - C||^2 over X given A, B, C"),
        "als-step": (
            "One step of alternating least squares",
            "||U V' - Y||^2 + lam ||U||^2 over U given V, Y, lam where lam > 0",
        ),
    }
)
"""Maps a name to (description, source text)."""
