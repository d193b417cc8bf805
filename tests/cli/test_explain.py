import html
import re
import shlex

import polars as pl
import pytest

import sapwood as library


@pytest.fixture
def tree(sapwood, sales):
    sapwood("train sales.csv --target price --model tree --set max_depth=2 --ignore sold --out m.sapwood")
    return library.load("m.sapwood")


def test_names_the_drivers_and_a_trees_rules(sapwood, tree):
    out = sapwood("explain m.sapwood sales.csv").out
    assert "over 200 rows (effects in the target's units)" in out
    assert re.search(r"city +[\d.]+ +price +Oslo \(\+\d+\)", out) and not re.search(
        r"^  id ", out, re.MULTILINE
    )
    assert all(str(rule) in out for rule in tree.rules())


def test_explains_one_row_counted_from_one(sapwood, sales, tree):
    out, row = sapwood("explain m.sapwood sales.csv --row 3").out, sales[2]
    found, [rule] = tree.explain(row), [rule for rule in tree.rules() if rule.leaf == tree.apply(row)[0]]
    assert f"Row 3 is predicted {tree.predict(row)[0]:,.0f} for price." in out
    assert re.search(rf"size +{row['size'][0]:g} +{re.escape(f'{found.values[0, 1]:+.0f}')}\n", out)
    assert re.search(rf"city +{row['city'][0]} +{re.escape(f'{found.values[0, 2]:+.0f}')}\n", out)
    assert out.count(" then ") == 1 and str(rule) in out
    for wrong in (0, 201):
        assert "from 1 to 200" in sapwood(f"explain m.sapwood sales.csv --row {wrong}", status=1).err


def test_a_large_tree_shows_its_largest_rules(sapwood, sales):
    sapwood("train sales.csv --target price --model tree --out m.sapwood")
    out = sapwood("explain m.sapwood sales.csv").out
    assert out.count(" then ") == 40 and "The 40 largest of the tree's" in out


def test_users_text_is_inert_in_the_terminal(sapwood):
    labels = ["[red]a\x1b[2J", "=1+1"] * 10
    pl.DataFrame({"[bold]x\x07": labels, "y\x1b": labels}).write_parquet("odd.parquet")
    sapwood("train odd.parquet --model tree --out m.sapwood --target", "y\x1b")
    for flags in ("", "--row 1"):
        out = sapwood(f"explain m.sapwood odd.parquet {flags}").out
        assert r"[bold]x\x07" in out and r"[red]a\x1b[2J" in out and not re.search("[\x07\x1b]", out)


def test_trains_report_is_of_the_rows_that_its_model_never_saw(sapwood, sales, tmp_path):
    blanked = sales.with_columns(price=pl.when(pl.int_range(200) >= 20).then("price"))
    blanked.write_csv("sales.csv")
    summary = sapwood("train sales.csv --target price --model tree --report r.html --json").json()
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Scored on 36 rows that the model never saw" in page and "fitted on the other 144" in page
    # The saved tree has learned every row by heart, so only the trial tree misses any.
    assert summary["metrics"]["mae"] > 1 and f"“price” miss by {summary['metrics']['mae']:.3g}" in page
    assert f"would miss by {summary['baseline']['mae']:.0f}" in page and "flatter" not in page
    misses = re.findall(r"<tr><td>(\d+)</td><td>([\d,.]+)</td><td>[\d,.]+</td>", page)
    assert len(misses) == 8 and all(
        sales["price"][int(row) - 1] == float(price.replace(",", "")) for row, price in misses
    )


def test_evaluates_report_has_commands_that_run(sapwood, sales, tree, tmp_path):
    name = "-it's; $(mine).sapwood"
    (tmp_path / "m.sapwood").rename(name)
    sapwood("evaluate", f"./{name}", "sales.csv", "--report", "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "the 200 rows of sales.csv" in page and "cannot tell whether the model was trained" in page
    sales.write_csv("new.csv")
    sales.write_csv("labelled.csv")
    commands = [shlex.split(html.unescape(line)) for line in re.findall("<pre>sapwood (.*)</pre>", page)]
    assert [command[0] for command in commands] == ["predict", "evaluate", "explain", "export", "export"]
    for command in commands:
        sapwood("", *command)
    assert all((tmp_path / made).stat().st_size for made in ("predictions.csv", "model.sql", "model.onnx"))


def test_a_reports_intervals_follow_the_groups(sapwood, sales, tmp_path):
    pl.concat([sales.drop("sold")] * 5).write_csv("sales.csv")
    summary = sapwood("train sales.csv --target price --model tree --group id --report r.html --json").json()
    page = (tmp_path / "r.html").read_text("utf-8")
    low, high = map(float, re.search(r"<dd>([\d.]+) to ([\d.]+)</dd>", page).groups())
    assert (high - low) / 2 == pytest.approx(1.96 * summary["standard_errors"]["mae"], abs=0.1)
    assert "one group" in page
