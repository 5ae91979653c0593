from tests.promises.surface import PROMISED, surface


def test_no_public_name_flag_key_or_recipe_goes_and_each_new_one_is_listed():
    promised, present = set(PROMISED.read_text().splitlines()), surface()
    assert not promised - present, "Programs rely on these. Keep them working."
    assert not present - promised, "Run `make surface`."
