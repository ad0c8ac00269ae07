"""Ten noisy samples of sin 2πx: a low degree misses the curve, and a high one fits the noise."""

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

figure, axes = plt.subplot_mosaic("01EE;39EE", figsize=(11, 5), layout="constrained")
for degree, fit in fits.items():
    panel = axes[str(degree)]
    panel.plot(x_test, np.sin(2 * np.pi * x_test), "--", color="grey", label="sin 2πx")
    panel.plot(x_test, fit(x_test), label="fit")
    panel.plot(x, y, "o", color="black", markersize=4, label="samples")
    panel.set(title=f"Degree {degree}", ylim=(-2, 2))
axes["0"].legend(frameon=False, loc="lower left", fontsize=9)
axes["E"].plot(errors.degree, errors.train_rms, "o-", label="training")
axes["E"].plot(errors.degree, errors.test_rms, "o-", label="test")
axes["E"].set(title="RMS error", xlabel="degree", xticks=errors.degree)
axes["E"].legend(frameon=False)

if __name__ == "__main__":
    figure.savefig("overfitting.png")
    print("\nThe picture is in overfitting.png")
