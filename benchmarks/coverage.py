"""How often a trend's 95% interval holds the truth, under noise that neighbouring rows share."""

import numpy as np
from scipy.signal import lfilter

import nearfit as nf

SERIES, WARM_UP = 2000, 200
NOISES = {
    "White": (0.0, 0.0),
    "AR(1), 0.6": (0.6, 0.0),
    "AR(1), 0.85": (0.85, 0.0),
    "AR(1), 0.9, plus white noise of 0.6 its variance": (0.9, 0.6),
}


def coverage(noise, **options):
    lower, upper = nf.fit_many(np.arange(len(noise)), noise, 1, **options).coef_interval()
    return np.mean((lower[:, 1] < 0) & (upper[:, 1] > 0))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("| Noise | Rows | Lags chosen | 4·(rows / 100)^(2/9) lags | Equal errors |")
    print("| --- " * 5 + "|")
    for name, (rate, white) in NOISES.items():
        for rows in (50, 120, 540, 1750):
            shocks = rng.normal(size=(WARM_UP + rows, SERIES))
            noise = lfilter([np.sqrt(1 - rate**2)], [1, -rate], shocks, axis=0)[WARM_UP:]
            noise += np.sqrt(white) * rng.normal(size=noise.shape)
            usual = int(4 * (rows / 100) ** (2 / 9))
            shares = [coverage(noise, errors="autocorrelated", lags=n) for n in (None, usual)]
            cells = " | ".join(f"{share:.0%}" for share in (*shares, coverage(noise)))
            print(f"| {name} | {rows:,} | {cells} |")
