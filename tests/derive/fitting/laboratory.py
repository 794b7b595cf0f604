"""A seeded family of laboratory models with simulated data, in units that span many decades.

Each entry draws x and the true parameters for a unit of x (`x_unit`) and a unit of y (`y_unit`).
"""

# ruff: noqa: C408

import zlib
from dataclasses import dataclass

import numpy as np
from scipy.special import erf


@dataclass(frozen=True)
class Experiment:
    model: str
    data: dict
    params: dict
    rss: float
    """At the true parameters: an upper bound on the global minimum."""


class RandomScales:
    def __init__(self, rng):
        self.rng, self.uniform = rng, rng.uniform
        self.x_unit, self.y_unit = 10.0 ** rng.integers(-9, 10, 2)
        self.row_count = int(rng.choice([40, 100, 300]))

    def draw_log_uniform(self, low, high):
        return 10 ** self.uniform(low, high)

    def draw_sign(self):
        return self.rng.choice([-1, 1])

    def draw_amplitude(self):
        return self.y_unit * self.uniform(1, 5)

    def draw_baseline(self):
        return self.y_unit * self.uniform(-3, 3) * self.rng.choice([1, 1, 100])

    def draw_grid(self, low=0.0, high=1.0, min_rows=0):
        rows = max(self.row_count, min_rows)
        if self.rng.random() < 0.25:
            return self.x_unit * np.sort(self.uniform(low, high, rows))
        return self.x_unit * np.linspace(low, high, rows)

    def create_doses(self):
        return self.x_unit * np.geomspace(1e-3, 1e3, 13).repeat(3)

    def draw_origin(self):
        """The first x of a scan, in units of its length."""
        return self.rng.choice([0, -0.5, 3, 100, 1e4, 1e6])


def draw_decay(d):
    return d.draw_grid(), dict(
        a=d.draw_sign() * d.draw_amplitude(),
        k=d.draw_log_uniform(0.2, 1.3) / d.x_unit,
        c=d.draw_baseline(),
    )


def draw_two_decays(d):
    slow = d.uniform(0.15, 0.5) * d.x_unit
    fast = slow / d.uniform(5, 15)
    return d.draw_grid(min_rows=100), dict(
        a=d.draw_amplitude(), p=fast, b=d.draw_amplitude(), q=slow, c=d.draw_baseline()
    )


def draw_stretched(d):
    return d.draw_grid(), dict(
        a=d.draw_amplitude(), tau=d.uniform(0.1, 0.5) * d.x_unit, b=d.uniform(0.4, 2.5)
    )


def draw_absorption(d):
    k = d.uniform(2, 5) / d.x_unit
    return d.draw_grid(), dict(a=d.draw_amplitude(), k1=k * d.uniform(3, 10), k2=k)


def draw_saturation(d):
    return d.draw_grid(), dict(vmax=d.draw_amplitude(), K=d.draw_log_uniform(-1.7, 0) * d.x_unit)


def draw_inhibition(d):
    half_dose = d.draw_log_uniform(-1.5, -0.5) * d.x_unit
    return d.create_doses(), dict(
        V=d.draw_amplitude(), K=half_dose, J=half_dose * d.draw_log_uniform(1, 2.5)
    )


def draw_dose_response(d):
    low, h = d.draw_baseline(), d.draw_sign() * d.uniform(0.6, 3)
    return d.create_doses(), dict(
        lo=low, hi=low + d.draw_amplitude(), ec50=d.draw_log_uniform(-1.5, 1.5) * d.x_unit, h=h
    )


def draw_log_dose(d):
    x, p = draw_dose_response(d)
    return x, dict(lo=p["lo"], hi=p["hi"], L=np.log10(p["ec50"]), h=p["h"])


def draw_hill(d):
    x = np.r_[0, d.create_doses()]
    return x, dict(
        V=d.draw_amplitude(), n=d.uniform(0.7, 3), K=d.draw_log_uniform(-1.5, 1.5) * d.x_unit
    )


def draw_tight_binding(d):
    return d.draw_grid(), dict(
        a=d.draw_amplitude() / d.x_unit, P=d.uniform(0.2, 0.5) * d.x_unit, K=0.05 * d.x_unit
    )


def draw_step(d):
    origin = d.draw_origin()
    m, s = (origin + d.uniform(0.25, 0.75)) * d.x_unit, d.uniform(0.02, 0.12) * d.x_unit
    return d.draw_grid(origin, origin + 1), dict(
        a=d.draw_sign() * d.draw_amplitude(), m=m, s=s, c=d.draw_baseline()
    )


def draw_peak(d):
    x, p = draw_step(d)
    return x, p | dict(s=p["s"] * d.uniform(0.6, 1))


def draw_narrow_peak(d):
    origin = d.draw_origin()
    m, s = (origin + d.uniform(0.05, 0.95)) * d.x_unit, d.uniform(0.001, 0.004) * d.x_unit
    return d.draw_grid(origin, origin + 1, 2000), dict(
        a=d.draw_sign() * d.draw_amplitude(), m=m, s=s, c=d.draw_baseline()
    )


def draw_fano(d):
    x, p = draw_peak(d)
    return x, p | dict(q=d.draw_sign() * d.uniform(0.5, 3))


def create_peaks_generator(count):
    def draw_sum(d):
        origin, widths = d.draw_origin(), d.uniform(0.09, 0.16, count) / count
        positions = (
            origin + 0.25 + np.cumsum(widths.mean() * d.uniform(1.8, 3.2, count)) - widths[0]
        )
        params = {}
        for k, (m, s) in enumerate(zip(positions, widths, strict=True)):
            params |= {f"a{k}": d.draw_amplitude(), f"m{k}": m * d.x_unit, f"s{k}": s * d.x_unit}
        return d.draw_grid(origin, origin + 1, 200), params | dict(c=d.draw_baseline())

    return draw_sum


def draw_sloping_peak(d):
    x, p = draw_peak(d)
    return x, p | dict(b=d.uniform(-3, 3) * d.y_unit / d.x_unit)


def draw_wave(d):
    x = d.draw_grid(min_rows=100)
    w = 2 * np.pi * d.uniform(1.5, len(x) / 6) / d.x_unit
    return x, dict(a=d.draw_amplitude(), w=w, phi=d.uniform(-3, 3), c=d.draw_baseline())


def draw_damped(d):
    x, p = draw_wave(d)
    return x, p | dict(k=d.uniform(1, 6) / d.x_unit)


def draw_ringing(d):
    x, p = draw_wave(d)
    f, tau = p.pop("w") / (2 * np.pi), d.uniform(0.15, 1) * d.x_unit
    return x, p | dict(f=f, tau=tau)


def draw_beats(d):
    x, p = draw_wave(d)
    other = p["w"] + d.uniform(8, 60) / d.x_unit
    return x, p | dict(b=d.draw_amplitude(), g=other, psi=d.uniform(-3, 3))


def draw_seasons(d):
    x = 1960 + np.arange(max(d.row_count, 100)) / 12
    params = dict(a=d.draw_amplitude(), P=d.uniform(0.5, 3), phi=d.uniform(-3, 3))
    return x, params | dict(b=d.uniform(-1, 1) * d.y_unit, c=d.draw_baseline())


def draw_chirp(d):
    x = d.draw_grid(min_rows=300)
    w, r = d.uniform(30, 100) / d.x_unit, d.uniform(5, 30) / d.x_unit**2
    return x, dict(a=d.draw_amplitude(), w=w, r=r, phi=d.uniform(-3, 3))


def draw_fringes(d):
    x, p = draw_wave(d)
    return x, dict(a=p["a"], w=p["w"] / 2, phi=p["phi"], c=p["c"])


def draw_slit(d):
    return d.draw_grid(-1, 1, 100), dict(
        a=d.draw_amplitude(), w=d.uniform(5, 20) / d.x_unit, m=d.x_unit * 0.123
    )


def draw_resonance(d):
    f, q = d.uniform(0.7, 1.3) * d.x_unit, d.draw_log_uniform(0.5, 1.5)
    return d.draw_grid(0.5, 1.5, 100), dict(a=d.draw_amplitude(), f=f, Q=q)


def draw_low_pass(d):
    return d.create_doses(), dict(
        a=d.draw_amplitude(), f=d.draw_log_uniform(-1.5, 1.5) * d.x_unit, n=d.uniform(1, 3)
    )


def draw_power_law(d):
    b = d.draw_sign() * d.uniform(0.3, 2.5)
    return d.draw_grid(0.1, 2), dict(a=d.draw_amplitude() / d.x_unit**b, b=b, c=d.draw_baseline())


def draw_critical(d):
    b = d.uniform(0.25, 0.6)
    return d.draw_grid(), dict(
        a=d.draw_amplitude() / d.x_unit**b, T=d.uniform(1.01, 1.2) * d.x_unit, b=b
    )


def draw_arrhenius(d):
    energy = d.uniform(2e4, 1.2e5)
    return np.linspace(280, 350, d.row_count), dict(
        A=d.draw_amplitude() * np.exp(energy / 2900), E=energy
    )


def draw_years(d):
    k = d.draw_sign() * d.uniform(0.01, 0.08)
    return np.arange(1950.0, 2021), dict(a=d.draw_amplitude() * np.exp(-k * 1985), k=k)


def draw_census(d):
    params = dict(L=d.draw_amplitude(), k=d.uniform(0.03, 0.2), m=d.uniform(1930, 2000))
    return np.arange(1900.0, 2021, 2), params


def draw_growth(d):
    return d.draw_grid(), dict(
        a=d.draw_amplitude(), b=d.uniform(3, 30), k=d.uniform(5, 12) / d.x_unit
    )


def draw_diode(d):
    n = d.uniform(1, 2)
    return np.linspace(0, 0.7, d.row_count), dict(I0=d.draw_amplitude() * 1e-12, n=n)


def draw_black_body(d):
    return np.linspace(3e-7, 3e-6, d.row_count), dict(a=d.draw_amplitude(), T=d.uniform(2000, 7000))


def draw_log_normal(d):
    m = np.log(d.uniform(0.1, 0.4) * d.x_unit)
    return d.draw_grid(0.01, 1), dict(a=d.draw_amplitude(), m=m, s=d.uniform(0.2, 0.7))


def draw_morse(d):
    return d.draw_grid(0.7, 3), dict(
        D=d.draw_amplitude(), a=d.uniform(1, 3) / d.x_unit, r=d.x_unit, c=d.draw_baseline()
    )


def draw_hinge(d):
    b, a = d.uniform(-1, 1) * d.y_unit / d.x_unit, d.draw_amplitude() / d.x_unit
    return d.draw_grid(), dict(a=a, m=d.uniform(0.2, 0.8) * d.x_unit, b=b, c=d.draw_baseline())


def draw_logarithm(d):
    return d.draw_grid(), dict(
        a=d.draw_amplitude(), b=d.draw_log_uniform(-2, -0.5) * d.x_unit, c=d.draw_baseline()
    )


def _format_sum(shape, count):
    return " + ".join(shape.replace("#", str(k)) for k in range(count)) + " + c"


GAUSSIAN, LORENTZIAN = "a#*exp(-(x-m#)**2/(2*s#**2))", "a#/(1+((x-m#)/s#)**2)"
MODEL_FAMILY = {
    "decay": ("a*exp(-k*x) + c", draw_decay),
    "two decays": ("a*exp(-x/p) + b*exp(-x/q) + c", draw_two_decays),
    "stretched decay": ("a*exp(-(x/tau)**b)", draw_stretched),
    "absorption": ("a*k1/(k1-k2)*(exp(-k2*x) - exp(-k1*x))", draw_absorption),
    "saturation": ("vmax*x/(K + x)", draw_saturation),
    "substrate inhibition": ("V*x/(K + x + x**2/J)", draw_inhibition),
    "dose response": ("lo + (hi-lo)/(1 + (x/ec50)**h)", draw_dose_response),
    "log dose": ("lo + (hi-lo)/(1 + 10**((L - log10(x))*h))", draw_log_dose),
    "Hill": ("V*x**n/(K**n + x**n)", draw_hill),
    "tight binding": ("a*(P + x + K - sqrt((P + x + K)**2 - 4*P*x))", draw_tight_binding),
    "logistic step": ("a/(1 + exp(-(x-m)/s)) + c", draw_step),
    "erf step": ("a*erf((x-m)/s) + c", draw_step),
    "tanh step": ("a*tanh((x-m)/s) + c", draw_step),
    "peak": ("a*exp(-(x-m)**2/(2*s**2)) + c", draw_peak),
    "narrow peak": ("a*exp(-(x-m)**2/(2*s**2)) + c", draw_narrow_peak),
    "Lorentzian": ("a*s**2/((x-m)**2 + s**2) + c", draw_peak),
    "narrow Lorentzian": ("a/(1 + 4*(x-m)**2/s**2) + c", draw_narrow_peak),
    "Fano": ("a*(q + (x-m)/s)**2/(1 + ((x-m)/s)**2) + c", draw_fano),
    "peak on a slope": ("a*exp(-((x-m)/s)**2) + b*x + c", draw_sloping_peak),
    "two peaks": (_format_sum(GAUSSIAN, 2), create_peaks_generator(2)),
    "three peaks": (_format_sum(GAUSSIAN, 3), create_peaks_generator(3)),
    "three Lorentzians": (_format_sum(LORENTZIAN, 3), create_peaks_generator(3)),
    "five peaks": (_format_sum(GAUSSIAN, 5), create_peaks_generator(5)),
    "wave": ("a*sin(w*x + phi) + c", draw_wave),
    "damped wave": ("a*exp(-k*x)*cos(w*x + phi) + c", draw_damped),
    "ringing": ("a*exp(-x/tau)*sin(2*pi*f*x + phi) + c", draw_ringing),
    "two waves": ("a*sin(w*x + phi) + b*sin(g*x + psi) + c", draw_beats),
    "seasons": ("a*sin(2*pi*x/P + phi) + b*x + c", draw_seasons),
    "chirp": ("a*sin(w*x + r*x**2 + phi)", draw_chirp),
    "fringes": ("a*cos(w*x + phi)**2 + c", draw_fringes),
    "slit": ("a*(sin(w*(x-m))/(w*(x-m)))**2", draw_slit),
    "resonance": ("a/sqrt((1 - (x/f)**2)**2 + (x/(f*Q))**2)", draw_resonance),
    "low pass": ("a/sqrt(1 + (x/f)**(2*n))", draw_low_pass),
    "power law": ("a*x**b + c", draw_power_law),
    "critical point": ("a*(T - x)**b", draw_critical),
    "Arrhenius": ("A*exp(-E/(8.314*x))", draw_arrhenius),
    "growth by year": ("a*exp(k*x)", draw_years),
    "census": ("L/(1 + exp(-k*(x - m)))", draw_census),
    "Gompertz": ("a*exp(-b*exp(-k*x))", draw_growth),
    "logistic growth": ("a/(1 + b*exp(-k*x))", draw_growth),
    "diode": ("I0*(exp(x/(n*0.02585)) - 1)", draw_diode),
    "black body": ("a/(x**5*(exp(0.014388/(x*T)) - 1))", draw_black_body),
    "log-normal": ("a/x*exp(-(log(x) - m)**2/(2*s**2))", draw_log_normal),
    "Morse": ("D*(1 - exp(-a*(x - r)))**2 + c", draw_morse),
    "hinge": ("a*abs(x - m) + b*x + c", draw_hinge),
    "logarithm": ("a*log(x + b) + c", draw_logarithm),
}

# Each entry has a formula, the range of each predictor and the range of each parameter. A list of
# ranges is a random choice among them. Predictors are uniformly random, unless there is only one.
PHASE, SIGNED = (-3, 3), [(-5, -1), (1, 5)]
LINE, PLANE = dict(x=(0, 10)), dict(x=(0, 10), z=(0, 10))
YEARS = dict(x=(2000, 2024))
RANGE_FAMILY = {
    "plane wave": ("a*sin(k*x + l*z + p)", PLANE, dict(a=(1, 3), k=(1, 8), l=SIGNED, p=PHASE)),
    "plane wave by periods": (
        "a*cos(2*pi*(x/P + z/Q) + p) + c", PLANE,
        dict(a=(1, 3), P=(0.8, 5), Q=SIGNED, p=PHASE, c=SIGNED),
    ),
    "plane wave by direction": (
        "a*sin(k*(x*cos(t) + z*sin(t)) + p)", PLANE, dict(a=(1, 3), k=(1, 6), t=PHASE, p=PHASE),
    ),
    "wave in three predictors": (
        "a*sin(k*x + l*z + m*u + p)", PLANE | dict(u=(0, 5)),
        dict(a=(1, 3), k=(1, 4), l=SIGNED, m=SIGNED, p=PHASE),
    ),
    "standing wave": (
        "a*sin(k*x + p)*cos(l*z + q)", PLANE, dict(a=(1, 3), k=(1, 6), p=PHASE, l=(1, 6), q=PHASE),
    ),
    "damped travelling wave": (
        "a*exp(-g*z)*cos(k*x - w*z + p) + c", PLANE,
        dict(a=(1, 3), g=(0.05, 0.4), k=(1, 6), w=(1, 6), p=PHASE, c=SIGNED),
    ),
    "two plane waves": (
        "a*sin(k*x + l*z + p) + b*sin(m*x + n*z + q)", PLANE,
        dict(a=(1, 3), k=(1, 5), l=SIGNED, p=PHASE, b=(1, 3), m=(1, 5), n=SIGNED, q=PHASE),
    ),
    "ripples": (
        "a*cos(k*sqrt((x - m)**2 + (z - n)**2))", PLANE,
        dict(a=(1, 3), k=(1, 4), m=(2, 8), n=(2, 8)),
    ),
    "phase modulation": (
        "a*sin(w*x + b*sin(v*x))", LINE, dict(a=(1, 3), w=(3, 15), b=(0.5, 4), v=(0.5, 3)),
    ),
    "phase modulation with phases": (
        "a*cos(w*x + p + b*sin(v*x + q)) + c", LINE,
        dict(a=(1, 3), w=(5, 15), p=PHASE, b=(0.5, 3), v=(0.7, 3), q=PHASE, c=SIGNED),
    ),
    "amplitude modulation": (
        "a*(1 + m*cos(v*x + q))*sin(w*x + p)", LINE,
        dict(a=(1, 3), m=(0.2, 0.9), v=(0.7, 3), q=PHASE, w=(6, 20), p=PHASE),
    ),
    "wide chirp": (
        "a*sin(w*x + r*x**2 + p)", LINE, dict(a=(1, 3), w=(1, 8), r=(0.2, 1), p=PHASE),
    ),
    "log-periodic": (
        "a*x**b*cos(w*log(x) + p) + c", dict(x=(0.5, 30)),
        dict(a=(1, 3), b=(-0.5, 0.5), w=(3, 12), p=PHASE, c=SIGNED),
    ),
    "quantum oscillation": (
        "a*exp(-d/x)*cos(F/x + p)", dict(x=(2, 10)), dict(a=(1, 3), d=(1, 6), F=(30, 150), p=PHASE),
    ),
    "wave packet": (
        "a*exp(-((x - m)/s)**2)*cos(w*x + p)", LINE,
        dict(a=(1, 3), m=(3, 7), s=(0.7, 2), w=(4, 20), p=PHASE),
    ),
    "etalon": (
        "a/(1 + F*sin(w*x + p)**2)", LINE, dict(a=(1, 3), F=(2, 40), w=(1, 4), p=PHASE),
    ),
    "steep growth by year": ("a*exp(b*x)", YEARS, dict(a=(1, 5), b=[(0.1, 0.33), (-0.33, -0.1)])),
    "growth by year with offset": (
        "a*exp(b*x) + c", YEARS, dict(a=(1e-200, 5e-200), b=(0.227, 0.229), c=SIGNED),
    ),
    "log-linear growth": ("exp(a + b*x)", YEARS, dict(a=(-420, -380), b=(0.19, 0.21))),
    "compound growth": ("a*r**x", YEARS, dict(a=(1, 5), r=(1.05, 1.3))),
    "steep power law": ("a*x**b", dict(x=(100, 110)), dict(a=(1, 5), b=(15, 60))),
    "Vogel-Fulcher": (
        "a*exp(B/(x - T))", dict(x=(250, 400)), dict(a=(1, 5), B=(200, 600), T=(100, 180)),
    ),
    "oral dose": (
        "100*ka/(V*(ka - ke))*(exp(-ke*x) - exp(-ka*x))", dict(x=(0, 24)),
        dict(ka=(0.8, 3), V=(5, 50), ke=(0.05, 0.3)),
    ),
    "competitive inhibition": (
        "V*x/(K*(1 + z/J) + x)", PLANE, dict(V=(1, 100), K=(0.3, 4), J=(0.5, 5)),
    ),
    "spot": (
        "a*exp(-(x - m)**2/(2*s**2) - (z - n)**2/(2*t**2)) + c", PLANE,
        dict(a=SIGNED, m=(2, 8), s=(0.5, 2), n=(2, 8), t=(0.5, 2), c=SIGNED),
    ),
    "double logistic": (
        "a/(1 + exp(-k*(x - m))) + b/(1 + exp(-l*(x - n))) + c", LINE,
        dict(a=SIGNED, k=(2, 6), m=(2, 4), b=SIGNED, l=(2, 6), n=(6, 8), c=SIGNED),
    ),
}  # fmt: skip
SLOW_FAMILY = {
    "seven peaks": (_format_sum(GAUSSIAN, 7), create_peaks_generator(7)),
    "five Lorentzians": (_format_sum(LORENTZIAN, 5), create_peaks_generator(5)),
}
# These forms were not used to develop the search. Only the full study fits them.
VALIDATION_FAMILY = {
    "sum of waves in two predictors": (
        "a*sin(k*x + p) + b*cos(l*z + q) + c", PLANE,
        dict(a=(1, 3), k=(1, 9), p=PHASE, b=(1, 3), l=(1, 9), q=PHASE, c=SIGNED),
    ),
    "wave in a product": ("a*sin(k*x*z + p)", PLANE, dict(a=(1, 3), k=(0.1, 1), p=PHASE)),
    "curved fringes": (
        "a*cos(k*x + r*z**2 + p)**2 + c", PLANE,
        dict(a=(1, 3), k=(0.5, 3), r=(0.03, 0.2), p=PHASE, c=SIGNED),
    ),
    "meandering wave": (
        "a*sin(k*x + b*cos(l*z))", PLANE, dict(a=(1, 3), k=(1, 6), b=(0.5, 3), l=(0.5, 2)),
    ),
    "damped modulation": (
        "a*exp(-g*x)*cos(2*pi*f*x + b*sin(2*pi*v*x))", LINE,
        dict(a=(1, 3), g=(0.05, 0.3), f=(0.8, 2.5), b=(0.5, 4), v=(0.1, 0.5)),
    ),
    "cosine of a sine": (
        "a*cos(b*sin(v*x + p)) + c", LINE,
        dict(a=(1, 3), b=(1, 6), v=(0.5, 3), p=PHASE, c=SIGNED),
    ),
    "exponential of a wave": (
        "a*exp(b*cos(w*x + p))", LINE, dict(a=(1, 3), b=(0.5, 4), w=(1, 8), p=PHASE),
    ),
    "exponential chirp": (
        "a*sin(w*exp(r*x) + p)", LINE, dict(a=(1, 3), w=(2, 8), r=(0.1, 0.25), p=PHASE),
    ),
    "Rabi oscillation": (
        "a*W**2/(W**2 + (x - m)**2)*sin(T*sqrt(W**2 + (x - m)**2))**2", LINE,
        dict(a=(1, 3), W=(0.5, 1.5), m=(3, 7), T=(1, 4)),
    ),
    "seasonal growth": (
        "a*exp(b*(x - 2000))*(1 + m*sin(w*x + p))", YEARS,
        dict(a=(1, 3), b=(0.02, 0.15), m=(0.1, 0.6), w=(2, 7), p=PHASE),
    ),
    "logistic by year": (
        "L/(1 + exp(a - b*x))", YEARS, dict(L=(1, 100), a=(802, 808), b=(0.3999, 0.4001)),
    ),
    "three decays": (
        "a*exp(-p*x) + b*exp(-q*x) + c*exp(-r*x)", LINE,
        dict(a=(1, 3), p=(0.05, 0.15), b=(-3, -1), q=(0.7, 1.2), c=(2, 5), r=(5, 9)),
    ),
    "pseudo-Voigt": (
        "a*(f/(1 + ((x - m)/s)**2) + (1 - f)*exp(-log(2)*((x - m)/s)**2)) + c", LINE,
        dict(a=SIGNED, f=(0.2, 0.8), m=(2, 8), s=(0.2, 1), c=SIGNED),
    ),
    "production function": (
        "a*(d*x**r + (1 - d)*z**r)**(n/r)", dict(x=(1, 10), z=(1, 10)),
        dict(a=(1, 5), d=(0.2, 0.8), r=[(-2, -0.5), (0.3, 0.8)], n=(0.7, 1.3)),
    ),
    "tilted spot": (
        "a*exp(-A*(x - m)**2 - B*(x - m)*(z - n) - C*(z - n)**2)", PLANE,
        dict(a=(1, 5), A=(0.2, 1), m=(3, 7), B=(-0.3, 0.3), n=(3, 7), C=(0.2, 1)),
    ),
    "relaxing chirp": (
        "a*cos(w*x - b*exp(-x/t) + p) + c", LINE,
        dict(a=(1, 3), w=(3, 9), b=(5, 25), t=(1, 4), p=PHASE, c=SIGNED),
    ),
    "accelerating chirp": (
        "a*sin(w*x + b*exp(k*x))", LINE, dict(a=(1, 3), w=(2, 8), b=(1, 3), k=(0.2, 0.3)),
    ),
    "hyperbolic sweep": (
        "a*sin(b*log(1 - x/T) + p)", LINE, dict(a=(1, 3), b=(15, 40), T=(11, 15), p=PHASE),
    ),
    "Doppler pass": (
        "a*sin(w*x - k*sqrt(d**2 + (x - m)**2) + p)", LINE,
        dict(a=(1, 3), w=(8, 14), k=(2, 6), d=(0.5, 2), m=(3, 7), p=PHASE),
    ),
    "rational chirp": (
        "a*cos((w*x + r*x**2)/(1 + k*x))", LINE,
        dict(a=(1, 3), w=(10, 25), r=(0.5, 2), k=(0.2, 0.6)),
    ),
    "shifted power chirp": (
        "a*exp(-g*x)*sin(b*(x + d)**n + p)", LINE,
        dict(a=(1, 3), g=(0.05, 0.2), b=(1, 2), d=(0.5, 3), n=(1.3, 1.7), p=PHASE),
    ),
    "phase with a Gaussian pulse": (
        "a*sin(w*x + b*exp(-((x - m)/s)**2))", LINE,
        dict(a=(1, 3), w=(5, 12), b=(4, 12), m=(3, 7), s=(1, 2.5)),
    ),
    "phase with an arctangent": (
        "a*cos(w*x + b*arctan(k*x) + p)", LINE,
        dict(a=(1, 3), w=(3, 9), b=[(8, 25), (-25, -8)], k=(0.3, 1), p=PHASE),
    ),
    "chirp in two predictors": (
        "a*sin(k*x + b*exp(-r*z) + p)", PLANE,
        dict(a=(1, 3), k=(1, 4), b=(6, 15), r=(0.15, 0.4), p=PHASE),
    ),
}  # fmt: skip
NORMALIZED_MODELS = {"steep growth by year", "compound growth", "steep power law"}
"""Their factor `a` is divided by the largest value of the curve, to as little as 1e-290."""
MODEL_NAMES = [*MODEL_FAMILY, *RANGE_FAMILY, *SLOW_FAMILY, *VALIDATION_FAMILY]


def _draw_from_ranges(rng, column_ranges, parameter_ranges):
    row_count = int(rng.choice([200, 400]))
    columns = {name: rng.uniform(*limits, row_count) for name, limits in column_ranges.items()}
    if len(columns) == 1 and rng.random() < 0.7:
        columns["x"] = np.linspace(*column_ranges["x"], row_count)
    return columns, {
        name: rng.uniform(*(rng.choice(limits) if isinstance(limits, list) else limits))
        for name, limits in parameter_ranges.items()
    }


def simulate_experiment(name, seed):
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    if entry := (RANGE_FAMILY | VALIDATION_FAMILY).get(name):
        formula, *ranges = entry
        columns, params = _draw_from_ranges(rng, *ranges)
    else:
        formula, draw_model = (MODEL_FAMILY | SLOW_FAMILY)[name]
        x, params = draw_model(RandomScales(rng))
        columns = {"x": x}
    if name in NORMALIZED_MODELS:
        params["a"] /= eval(formula, vars(np) | columns | params).max()
    with np.errstate(all="ignore"):
        curve = eval(formula, vars(np) | {"erf": erf} | columns | params)
    noise = rng.normal(0, np.ptp(curve) * rng.choice([0.001, 0.01, 0.03]), len(curve))
    model = f"y = {formula} over {', '.join(params)}"
    return Experiment(model, columns | {"y": curve + noise}, params, noise @ noise)
