from tests.promises.surface import PROMISED, surface


def test_no_public_name_flag_key_or_recipe_goes_and_each_new_one_is_listed(tmp_path):
    promised, present = set(PROMISED.read_text().splitlines()), surface(tmp_path)
    assert not promised - present, "Programs rely on these. Keep them working."
    assert not present - promised, "Run `make surface`."
