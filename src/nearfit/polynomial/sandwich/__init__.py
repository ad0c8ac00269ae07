"""Standard errors that are measured from the residuals: HC3 and Newey-West."""
