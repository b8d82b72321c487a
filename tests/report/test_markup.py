from opjoule.report.markup import MISSING, Cell, Column, grid
from opjoule.report.tables import latex_table


def column(heading, *texts, numeric=False):
    return Column(heading, [Cell(text) for text in texts], numeric)


def test_constant_columns_are_said_once_and_empty_ones_not_at_all():
    table = grid([column("Rig", "pi", "pi"), column("Model", "a", "b"), column("p", MISSING, "")])
    assert [each.heading for each in table.columns] == ["Model"]
    assert table.constants == [("Rig", Cell("pi"))]


def test_a_single_row_keeps_its_columns():
    assert len(grid([column("Rig", "pi"), column("Model", "a")]).columns) == 2


def test_latex_gets_names_as_text():
    names = column("Model", r"\input{x}_1 & 5%", "[b]\n#2")
    table = grid([names, column("Ratio", "−1.5×", "2 µJ", numeric=True)])
    rows = latex_table(table, "$ & ~", "name").splitlines()
    assert r"\textbackslash{}input\{x\}\_1 \& 5\% & $-$1.5$\times$ \\" in rows
    assert r"{[}b{]} \#2 & 2 $\mu$J \\" in rows
    assert r"\caption{\$ \& \textasciitilde{}}" in rows
