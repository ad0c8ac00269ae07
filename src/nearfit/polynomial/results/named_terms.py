"""What the coefficients of a curve, or of many, stand for."""

from nearfit.core.inputs.predictors import GivenOrigin, Predictors
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.terms import term_name


class NamedTerms:
    """The terms of a model, and the names of its variables."""

    _model: Model
    _predictors: Predictors
    _y_name: str | None

    @property
    def degree(self) -> int:
        """The highest total power.

        Returns
        -------
        int

        Examples
        --------
        >>> nf.fit([0, 1, 2], [1, 2, 5], 2).degree
        2
        """
        return self._model.degree

    @property
    def terms(self) -> list[tuple[int, ...]]:
        """For each coefficient, the power of each predictor.

        Returns
        -------
        list of tuple of int

        Examples
        --------
        >>> nf.fit([[0, 0], [1, 0], [0, 1]], [1, 3, 4], 1).terms
        [(0, 0), (1, 0), (0, 1)]
        """
        return list(self._model.terms_at(self._model.shown))

    @property
    def term_names(self) -> list[str]:
        """For each coefficient, the name of its term.

        Returns
        -------
        list of str

        Examples
        --------
        >>> nf.fit([0, 1, 2], [1, 2, 5], 2).term_names
        ['1', 'x', 'x^2']
        """
        return [term_name(term, self.x_names) for term in self.terms]

    @property
    def x_names(self) -> tuple[str, ...]:
        """The predictors' column names, or else x, or x1, x2, …

        Returns
        -------
        tuple of str

        Examples
        --------
        >>> nf.fit([[0, 0], [1, 0], [0, 1]], [1, 3, 4], 1).x_names
        ('x1', 'x2')
        """
        return self._predictors.labels

    @property
    def y_name(self) -> str:
        """The name of y's column, or else y.

        Returns
        -------
        str

        Examples
        --------
        >>> nf.fit([0, 1, 2], [1, 2, 5], 2).y_name
        'y'
        """
        return self._y_name or "y"

    @property
    def origin(self) -> GivenOrigin | tuple[GivenOrigin | None, ...] | None:
        """The date from which x counts days: the earliest.

        Returns
        -------
        numpy.datetime64, datetime.datetime, numpy.timedelta64, tuple or None
            Python's `datetime` in UTC if x has a time zone, 0 for durations, and None for
            numbers. With several predictors, one for each.

        Examples
        --------
        >>> days = np.array(["2024-03-01", "2024-03-03"], "datetime64[D]")
        >>> print(nf.fit(days, [1, 5], 1).origin)
        2024-03-01
        """
        origins = self._predictors.given_origins
        return origins if len(origins) > 1 and self._predictors.has_times else origins[0]
