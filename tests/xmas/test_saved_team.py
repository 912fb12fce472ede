import json

import pytest

from coa_core.system.errors import UserError
from coa_core.xmas.saved_team import SavedTeam


@pytest.mark.parametrize(
    ("given", "message"),
    [(3, "has a newer format"), (None, "no saved team: format"), ("two", "no saved team: format")],
)
def test_only_a_number_is_taken_for_a_newer_format(tmp_path, given, message):
    (path := tmp_path / "team.json").write_text(json.dumps({"format": given}))
    with pytest.raises(UserError, match=message):
        SavedTeam.read(path)
