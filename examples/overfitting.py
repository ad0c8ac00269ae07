"""Ten noisy samples of sin 2πx: a low degree misses the curve, and a high one fits the noise.

A small ridge cures that, and so do more rows.
"""

import matplotlib.pyplot as plt
import numpy as np

import nearfit as nf

rng = np.random.default_rng(4)
x, x_test = np.linspace(0, 1, 10), np.linspace(0, 1, 100)
y, y_test = (np.sin(2 * np.pi * at) + rng.normal(0, 0.3, len(at)) for at in (x, x_test))
print("Ten samples of sin(2 pi x) on [0, 1], with noise of standard deviation 0.3")

print("\nCoefficients of 1, x, x^2, ...")
fits = {degree: nf.fit(x, y, degree) for degree in (0, 1, 3, 9)}
for degree, fit in fits.items():
    print(f"  degree {degree}:", *(f"{value:.2f}" for value in fit.coef))

errors = nf.compare_degrees(x, y, max_degree=9, test=(x_test, y_test))
print("\n  degree  training RMS  test RMS")
for row in zip(errors.degree, errors.train_rms, errors.test_rms, strict=True):
    print("  {:6}  {:12.3f}  {:8.3f}".format(*row))

x_more = np.linspace(0, 1, 100)
y_more = np.sin(2 * np.pi * x_more) + rng.normal(0, 0.3, len(x_more))
shown = {f"Degree {degree}": (fit, x, y) for degree, fit in fits.items()}
shown["Degree 9, ridge 1e-4"] = nf.fit(x, y, 9, ridge=1e-4), x, y
shown["Degree 9, 100 samples"] = nf.fit(x_more, y_more, 9), x_more, y_more

print("\nThe cure: a small ridge, or more samples")
print(f"  {'':21}  largest coefficient  test RMS")
for title, (fit, _, _) in list(shown.items())[-3:]:
    test_rms = np.sqrt(np.mean(fit.residuals(x_test, y_test) ** 2))
    print(f"  {title.lower():21}  {np.abs(fit.coef).max():19.2f}  {test_rms:8.3f}")

figure, axes = plt.subplot_mosaic("012EE;345EE", figsize=(13, 5), layout="constrained")
for place, (title, (fit, *samples)) in enumerate(shown.items()):
    panel = axes[str(place)]
    panel.plot(x_test, np.sin(2 * np.pi * x_test), "--", color="grey", label="sin 2πx")
    panel.plot(x_test, fit(x_test), label="fit")
    panel.plot(*samples, "o", color="black", markersize=3, label="samples")
    panel.set(title=title, ylim=(-2, 2))
axes["0"].legend(frameon=False, loc="lower left", fontsize=9)
axes["E"].plot(errors.degree, errors.train_rms, "o-", label="training")
axes["E"].plot(errors.degree, errors.test_rms, "o-", label="test")
axes["E"].set(title="RMS error", xlabel="degree", xticks=errors.degree)
axes["E"].legend(frameon=False)

if __name__ == "__main__":
    figure.savefig("overfitting.png")
    print("\nThe picture is in overfitting.png")
