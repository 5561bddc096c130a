"""Any family's log-likelihood as a few vector statements, in place of a loop over the rows."""
