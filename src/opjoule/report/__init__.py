"""From findings to a report: a file in sections/ for each question, and the page around them."""
