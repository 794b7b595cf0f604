"""Correct solvers for the catalogue, built on lstsq, QR or the SVD."""

import numpy as np
from scipy import linalg


def solve_by_lstsq(A, t):
    return np.linalg.lstsq(A, t)[0]


def solve_by_qr(A, t):
    q, r = np.linalg.qr(A)
    return linalg.solve_triangular(r, q.T @ t)


def solve_by_svd(A, t):
    u, s, vt = np.linalg.svd(A, full_matrices=False)
    return (vt.T / s) @ (u.T @ t)


KERNELS = {"lstsq": solve_by_lstsq, "QR": solve_by_qr, "the SVD": solve_by_svd}


def build_solvers(solve):
    """By catalogue name. `solve` minimises ‖A x − t‖ for a tall A of full rank."""

    def solve_ridge(X, y, lam):
        p = X.shape[1]
        zeros = np.zeros((p, *y.shape[1:]))
        return solve(np.vstack([X, np.sqrt(lam) * np.eye(p)]), np.concatenate([y, zeros]))

    def solve_columns(y, *parts):
        return solve(np.column_stack(np.broadcast_arrays(*parts)), y)

    def solve_ridge_intercept(X, y, lam):
        b = solve_ridge(X - X.mean(axis=0), y - y.mean(), lam)
        return b, y.mean() - X.mean(axis=0) @ b

    def solve_ridge_line(x, y, lam):
        (m,), c = solve_ridge_intercept(x[:, None], y, lam)
        return m, c

    def solve_ols_intercept(X, y):
        solution = solve_columns(y, *X.T, 1.0)
        return solution[:-1], solution[-1]

    def solve_tikhonov(X, y, lam, L, b0):
        return solve(np.vstack([X, np.sqrt(lam) * L]), np.concatenate([y, np.sqrt(lam) * L @ b0]))

    def whiten_rows(S, A):
        return linalg.solve_triangular(np.linalg.cholesky(S), A, lower=True)

    def solve_kalman_update(H, z, R, x0, P):
        A = np.vstack([whiten_rows(R, H), whiten_rows(P, np.eye(len(P)))])
        return solve(A, np.concatenate([whiten_rows(R, z), whiten_rows(P, x0)]))

    def solve_mixed_model(X, Z, y, lam):
        p, k = X.shape[1], Z.shape[1]
        solution = solve_tikhonov(np.hstack([X, Z]), y, lam, np.eye(p + k)[p:], np.zeros(p + k))
        return solution[:p], solution[p:]

    def solve_constrained(X, y, C, d):
        q, r = np.linalg.qr(C.T, mode="complete")
        start, free = q[:, : len(d)] @ np.linalg.solve(r[: len(d)].T, d), q[:, len(d) :]
        return start + free @ solve(X @ free, y - X @ start)

    def solve_minimum_variance(S):
        n = len(S)
        return solve_constrained(np.linalg.cholesky(S).T, np.zeros(n), np.ones((1, n)), np.ones(1))

    return {
        "mean": lambda y: solve_columns(y, np.ones(len(y)))[0],
        "line": lambda x, y: solve_columns(y, x, 1.0),
        "line-through-origin": lambda x, y: solve_columns(y, x)[0],
        "weighted-line": lambda x, y, w: solve_columns(w**0.5 * y, w**0.5 * x, w**0.5),
        "ridge-line": solve_ridge_line,
        "parabola": lambda x, y: solve_columns(y, x**2, x, 1.0),
        "harmonic": lambda t, y: solve_columns(y, np.sin(t), np.cos(t)),
        "ols": solve,
        "ols-intercept": solve_ols_intercept,
        "ridge": solve_ridge,
        "ridge-mean-loss": lambda X, y, lam: solve_ridge(X, y, len(y) * lam),
        "ridge-intercept": solve_ridge_intercept,
        "ridge-polynomial": lambda x, y, m, lam: solve_ridge(np.vander(x, m + 1, True), y, lam),
        "tikhonov": solve_tikhonov,
        "weighted": lambda X, y, W: solve(X * W[:, None] ** 0.5, y * W**0.5),
        "chi-square": lambda X, y, s: solve(X / s[:, None], y / s),
        "gls": lambda X, y, S: solve(whiten_rows(S, X), whiten_rows(S, y)),
        "kalman-update": solve_kalman_update,
        "multi-output-ridge": solve_ridge,
        "mixed-model": solve_mixed_model,
        "constrained": solve_constrained,
        "minimum-norm": lambda C, d: solve_constrained(
            np.eye(C.shape[1]), np.zeros(C.shape[1]), C, d
        ),
        "minimum-variance": solve_minimum_variance,
        "kernel-ridge": lambda K, y, lam: solve(K + lam * np.eye(len(y)), y),
        "smoother": lambda y, D, lam: solve_tikhonov(np.eye(len(y)), y, lam, D, 0 * y),
        "two-sided": lambda A, B, C: solve(B.T, solve(A, C).T).T,
        "als-step": lambda V, Y, lam: solve_ridge(V, Y.T, lam).T,
    }
