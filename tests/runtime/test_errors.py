import pytest

import sapwood
from sapwood.runtime.errors import listed, nearest


def test_a_warning_points_at_the_users_line():
    with pytest.warns(sapwood.SapwoodWarning) as told:
        sapwood.GradientBoostingRegressor(n_estimators=1).fit([[1, 0], [2, 0]], [1, 2])
    assert [warning.filename for warning in told] == [__file__]


@pytest.mark.parametrize(("word", "match"), [(" MALE", "male"), ("femael", "female"), ("other", None)])
def test_the_nearest_word(word, match):
    assert nearest(word, ["female", "male"]) == match


def test_a_long_list_is_cut_short():
    assert listed(range(2000), 2) == "0, 1 and 1,998 more"
