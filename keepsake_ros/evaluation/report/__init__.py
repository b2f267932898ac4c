"""A sweep's results as a table, a CSV file and a web page."""
