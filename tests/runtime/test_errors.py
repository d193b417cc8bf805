import pickle

import pytest

import sapwood
from sapwood.runtime.errors import listed, nearest


def test_a_warning_points_at_the_users_line():
    with pytest.warns(sapwood.SapwoodWarning) as told:
        sapwood.GradientBoostingRegressor(n_estimators=1).fit([[1, 0], [2, 0]], [1, 2])
    assert [warning.filename for warning in told] == [__file__]


def test_a_warning_has_its_kind_and_columns_also_after_a_trip_to_a_worker(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,5%\n2,7\n3,9%\n")
    with pytest.warns(sapwood.SapwoodWarning) as told:
        sapwood.read_table(tmp_path / "t.csv")
    [warning] = pickle.loads(pickle.dumps([record.message for record in told]))
    assert (warning.kind, warning.columns) == ("mixed_percent", ("b",))


@pytest.mark.parametrize(("word", "match"), [(" MALE", "male"), ("femael", "female"), ("other", None)])
def test_the_nearest_word(word, match):
    assert nearest(word, ["female", "male"]) == match


def test_a_long_list_is_cut_short():
    assert listed(range(2000), 2) == "0, 1 and 1,998 more"
