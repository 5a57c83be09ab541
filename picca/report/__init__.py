"""`picca report`: from many runs to tables, plots and one page."""
