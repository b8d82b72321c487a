from opjoule.report.draw import BLUE, GREY, INK, MAX_ROWS, ORANGE, PALE, SKY, VERMILION, Canvas, label_rows, legend, plain  # noqa: E501, F401, I001  # MOVED
